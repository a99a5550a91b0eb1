"""Drawing figures to files, with no window and no global state."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from parascribe.core.files import replacing


@contextmanager
def panels(path: Path, count: int, size: tuple[float, float] = (4.2, 3.4)) -> Iterator[list[Any]]:
    """Yield `count` axes side by side, and save them as a PNG."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(size[0] * count, size[1]), layout="constrained")
    row = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in row:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    yield row
    save(figure, path)


def save(figure: Any, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=110)
