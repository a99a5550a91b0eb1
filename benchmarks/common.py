"""What the benchmarks share: timing a whole process, and reporting against a target."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

PARASCRIBE = [sys.executable, "-m", "parascribe"]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of the largest process
    output: str
    cpu_seconds: float


def run(*command: object, repeats: int = 1) -> Cost:
    """The fastest of `repeats` runs."""
    costs = []
    for _ in range(repeats):
        with tempfile.TemporaryFile("w+") as errors:
            started = time.perf_counter()
            process = subprocess.Popen(
                list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, text=True
            )
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            if status:
                errors.seek(0)
                sys.exit(f"failed: {' '.join(map(str, command))[:300]}\n{errors.read()[-2000:]}")
        costs.append(Cost(seconds, usage.ru_maxrss / 1024, output, usage.ru_utime + usage.ru_stime))
    return min(costs, key=lambda cost: cost.seconds)


def report(
    name: str, value: float, unit: str, at_least: float | None = None, at_most: float | None = None
) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"{'meets' if value >= at_least else 'MISSES'} >= {at_least:g}"
    if at_most is not None:
        verdict = f"{'meets' if value <= at_most else 'MISSES'} <= {at_most:g}"
    print(
        f"{name:62}{value:10.{3 if value < 1 else 2 if value < 100 else 0}f} {unit:12}{verdict}",
        flush=True,
    )


def name_the_machine() -> None:
    print(machine())


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    facts = dict(map(str.strip, line.partition(":")[::2]) for line in lines)
    native = "avx512_bf16" in facts.get("flags", "")
    name = (
        f"{facts.get('model name', platform.processor())} (family {facts.get('cpu family', '?')})"
    )
    return f"{name}, {os.cpu_count()} cores, {'native' if native else 'no native'} bf16"
