"""Progress on standard error: a live bar in a terminal, an occasional line in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

log = logging.getLogger("parascribe")
T = TypeVar("T")

SECONDS_BETWEEN_LINES = 20


@contextmanager
def progress(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that records finished units. Silent unless INFO logging is on."""
    started = last_line = time.monotonic()
    count = done

    def status() -> str:
        rate = (count - done) / max(time.monotonic() - started, 1e-9)
        speed = f"{1 / rate:.1f} s each" if 0 < rate < 1 else f"{rate:.1f}/s"
        if total is None or not rate:
            return f"{count:,}, {speed}"
        left = timedelta(seconds=round((total - count) / rate))
        return f"{count:,}/{total:,}, {speed}, {left} left"

    def advance_in_log(units: int) -> None:
        nonlocal count, last_line
        count += units
        if time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            log.info("%s: %s", label, status())

    if not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        yield advance_in_log
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn(label, markup=False), BarColumn(), TextColumn("{task.description}")
    # Results that go to a file or a pipe must not be drawn into the bar's terminal.
    with Progress(
        *columns,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task("", total=total, completed=done)

        def advance_bar(units: int) -> None:
            nonlocal count
            count += units
            bar.update(task, completed=count, description=status())

        yield advance_bar


def track(items: Iterable[T], label: str, total: int | None) -> Iterator[T]:
    with progress(label, total) as advance:
        for item in items:
            yield item
            advance(1)
