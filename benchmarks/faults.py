"""Kills, full disks, the stated limits and damaged models, with a toy encoder. Linux only.

Usage: faults.py [kills] [disks] [limits] [models]

JOB=TEXT tries only the commands with that text in their names, and KILLS=N kills each N times.

Each command runs in a fork of this process, so its seconds leave out the imports, and its peak
includes what it inherits. Where a tmpfs cannot be mounted, a cap on file sizes stands in for it.
"""

import http.client
import io
import itertools
import json
import mmap
import os
import random
import re
import resource
import shutil
import signal
import sqlite3
import struct
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stderr, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import torch
from common import name_the_machine, report
from PIL import Image
from toys import COLOURS, TINY, as_flags, make_encoder, make_pictures, picture_of

from parascribe import cli
from parascribe.captioners.folders import MODEL_FILES, SETTINGS
from parascribe.collection.folder import catalog_in
from parascribe.data.pictures import MAX_PIXELS
from parascribe.data.records import MAX_TEXT_CHARACTERS
from parascribe.retrieval import indexing
from parascribe.server import server  # noqa: F401 (so that no fork has to import it)
from parascribe.server.guard import MAX_UPLOAD_BYTES

KILLS, DISK_SIZES, PAGE = int(os.environ.get("KILLS", 20)), 10, 4096
MEMORY_CAP, SECONDS_CAP = 4 * 2**30, 60  # beyond what a fork inherits; of processor time
DISK = Path("disk")  # all that a command writes goes here
TRAIN = ["train", "photos", *as_flags({**TINY, "vision.encoder": "encoder"})]
BRIEFLY = ["--epochs", 2, *as_flags({"meg.min_steps": 0, "writer.min_steps": 0})]
DESCRIBE = ["describe", "--model", "model"]
INDEX = ["index", "photos", "--model", "model", "-o"]


@dataclass(frozen=True)
class Outcome:
    status: int
    errors: list[str]
    seconds: float  # of processor time, which other work on the machine does not stretch
    megabytes: float

    def says(self, pattern: str) -> bool:
        """Whether it failed, and said why in one line that matches."""
        named = [line for line in self.errors if re.search(pattern, line)]
        crashed = any(line.startswith("Traceback") for line in self.errors)
        return self.status in (1, 2) and len(named) == 1 and not crashed


def start(arguments: list, prepare: Callable[[], object] = lambda: None) -> tuple[int, io.IOBase]:
    """Fork a command. Its errors come through a pipe, since the disk may be full."""
    reader, writer = os.pipe()
    if process := os.fork():
        os.close(writer)
        return process, os.fdopen(reader)
    status = 70
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(writer, 2)
        inherited = int(Path("/proc/self/statm").read_text().split()[5]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_DATA, (inherited + MEMORY_CAP,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP,) * 2)
        signal.alarm(10 * SECONDS_CAP)
        prepare()
        cli.main(list(map(str, arguments)))
    except SystemExit as stopped:
        status = stopped.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def finish(process: int, errors: io.IOBase) -> Outcome:
    with errors:
        lines = errors.read().splitlines()
    _, status, usage = os.wait4(process, 0)
    seconds = usage.ru_utime + usage.ru_stime
    return Outcome(os.waitstatus_to_exitcode(status), lines, seconds, usage.ru_maxrss / 1024)


def command(arguments: list, prepare: Callable[[], object] = lambda: None) -> Outcome:
    return finish(*start(arguments, prepare))


def report_faults(name: str, faults: list[str], trials: int) -> None:
    report(name, len(faults), f"of {trials}", at_most=0)
    for fault in dict.fromkeys(faults):
        print(f"    {fault[:160]}", flush=True)


def files() -> dict[str, bytes]:
    return {str(path): path.read_bytes() for path in DISK.rglob("*") if path.is_file()}


def catalogued(file: Path) -> list:
    """What a catalog says of each picture, without the times and inodes that differ by run."""
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT path, picture, absence, draft, edition FROM files ORDER BY path, picture"
        return database.execute(query).fetchall()


class Job:
    """A command that writes to the disk, and how to judge what it leaves there."""

    def __init__(self, name: str, *arguments: object) -> None:
        self.name, self.arguments = name, list(arguments)

    def reset(self) -> None:
        for path in DISK.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    def run(self, prepare: Callable[[], object] = lambda: None) -> Outcome:
        return command(self.arguments, prepare)

    def result(self) -> dict:
        return files()

    def unusable(self, expected: dict) -> str | None:
        """What is wrong with the disk after a stop. A file is absent or as it should be."""
        torn = [name for name, found in self.result().items() if found != expected.get(name, found)]
        return f"torn: {torn[0]}" if torn else None

    def unfinished(self, expected: dict) -> str | None:
        """Run it again, and say how that differs from an undisturbed run."""
        if (again := self.run()).status:
            return f"cannot go on: {again.errors[-1:]}"
        found = self.result()
        wrong = sorted(key for key in {*found, *expected} if found.get(key) != expected.get(key))
        return f"differs: {wrong[0]}" if wrong else None


class Training(Job):
    def __init__(self, name: str, output: Path, cache: Path) -> None:
        super().__init__(name, *TRAIN, *BRIEFLY, "--set", "checkpoint_seconds=0", "-o", output)
        self.output, self.cache = output, cache

    def reset(self) -> None:
        super().reset()
        shutil.rmtree(self.output, ignore_errors=True)

    def run(self, prepare: Callable[[], object] = lambda: None) -> Outcome:
        return super().run(lambda: (os.environ.update(PARASCRIBE_CACHE=str(self.cache)), prepare()))

    def result(self) -> dict:
        model = [path for name in MODEL_FILES if (path := self.output / name).exists()]
        timed = ("checkpoints", "log.jsonl")  # these hold the seconds that an epoch took
        found = {name: any(map(name.count, timed)) or value for name, value in files().items()}
        return found | {str(path): path.read_bytes() for path in model}


class Describing(Job):
    photos = DISK / "photos"
    catalog = catalog_in(photos)

    def __init__(self, output: str, *flags: str) -> None:
        self.output = DISK / output
        name = " ".join(["describe -o", output, *flags])
        super().__init__(name, *DESCRIBE, self.photos, "-o", self.output, *flags)

    def reset(self) -> None:
        super().reset()
        # Long names make long entries, so that a small run needs several pages.
        for folder in (self.photos, self.photos / ("a" * 250) / ("b" * 250)):
            shutil.copytree("photos", folder, ignore=shutil.ignore_patterns("*.txt", ".*"))
        self.before = files()

    def result(self) -> dict:
        return files() | {str(self.catalog): catalogued(self.catalog)}

    def unusable(self, expected: dict) -> str | None:
        """The results are the start of the whole, and any other file is as before or as after."""
        found = files()
        entries = found.get(str(self.output), b"").removesuffix(b"\n]\n")
        if not expected[str(self.output)].startswith(entries):
            return f"not the start of the whole file: {entries[-40:]}"
        for name in (expected.keys() & found.keys()) - {str(self.catalog)}:
            whole = expected[name], self.before.get(name)
            if self.output.name not in name and found[name] not in whole:
                return f"torn: {name}"
        return None


class Embedding(Describing):
    def reset(self) -> None:
        Job.reset(self)
        self.photos.mkdir()
        for colour, suffix in zip(COLOURS, ("jpg", "tif", "png", "webp"), strict=True):
            picture_of(colour).save(self.photos / f"{colour}.{suffix}")
        self.before = files()


class Rearranging(Describing):
    """A described archive, in which a person has written and then swapped pictures."""

    WORDS = b"Anna's barn.", b"Berta's lake."

    def reset(self) -> None:
        Job.reset(self)
        shutil.copytree("photos", self.photos, ignore=shutil.ignore_patterns("*.txt", ".*"))
        self.run()
        (self.photos / "red0.txt").write_bytes(self.WORDS[0])
        cell = b"green0.png,"
        self.output.write_bytes(self.output.read_bytes().replace(cell, cell + self.WORDS[1]))
        time.sleep(0.01)  # file times are coarse
        for old, new in itertools.pairwise(
            ["spare", "red0.png", "blue0.png", "green0.png", "spare"]
        ):
            (self.photos / new).rename(self.photos / old)

    def unusable(self, expected: dict) -> str | None:
        shown = b"".join(content for name, content in files().items() if "/." not in name)
        return next((f"lost: {words}" for words in self.WORDS if words not in shown), None)


class Indexing(Job):
    folder = DISK / "index"

    def result(self) -> dict:
        with closing(sqlite3.connect(self.folder / "index.sqlite")) as database:
            records = list(database.iterdump())
        return files() | {str(self.folder / "index.sqlite"): records}

    def unusable(self, expected: dict) -> str | None:
        searched = command(["search", self.folder, "a red barn"])
        if searched.status and not searched.says("not an index; make one"):
            return f"cannot be searched: {searched.errors[-1:]}"
        return None


class Updating(Indexing):
    """An index of a few pictures grows, and must be searchable throughout."""

    def reset(self) -> None:
        super().reset()
        command(["index", *sorted(Path("photos").glob("red*.png")), *self.arguments[2:]])

    def unusable(self, expected: dict) -> str | None:
        searched = command(["search", self.folder, "a red barn"])
        return f"cannot be searched: {searched.errors[-1:]}" if searched.status else None


def jobs() -> list[Job]:
    every = [
        Describing("out.txt"),
        Describing("out.json"),
        Describing("out.jsonl", "--sidecar", "xmp"),
        Describing("out.csv", "--sidecar", "txt"),
        Embedding("out.csv", "--embed"),
        Rearranging("out.csv", "--sidecar", "txt", "--overwrite"),
        Indexing("index", *INDEX, Indexing.folder),
        Updating("index, adding to one", *INDEX, Indexing.folder),
        Training("train", DISK / "run", Path("cache")),
        Training("train, with the feature cache there", Path("run"), DISK / "cache"),
    ]
    return [job for job in every if os.environ.get("JOB", "") in job.name]


def on_each_write(act: Callable[[], None]) -> None:
    """Call `act` just before this process opens, renames or cuts a file on the disk."""

    def hook(event: str, details: tuple) -> None:
        reads = event == "open" and not details[2] & (os.O_WRONLY | os.O_RDWR)
        watched = event in ("open", "os.mkdir", "os.rename", "os.truncate", "sqlite3.connect")
        if watched and not reads and DISK.name in Path(str(details[0])).parts:
            act()

    sys.addaudithook(hook)


def die(write: int, delay: float) -> None:
    """Arrange a SIGKILL, `delay` seconds after the given write."""
    left, kill = itertools.count(write, -1), partial(os.kill, os.getpid(), signal.SIGKILL)
    timer = threading.Timer(delay, kill)
    on_each_write(lambda: next(left) or (timer.start() if delay else kill()))


def kills() -> None:
    for job in jobs():
        writes, chance, faults = mmap.mmap(-1, 10**5), random.Random(job.name), []
        job.reset()
        started = time.perf_counter()
        whole = job.run(partial(on_each_write, partial(writes.write, b"x")))
        assert whole.status == 0, whole.errors
        count, expected = writes.find(b"\0"), job.result()
        gap = (time.perf_counter() - started) / count
        while len(faults) < KILLS:
            # By the clock alone, few kills would fall among the writes, where harm is done.
            delay = chance.choice([0, 0.002, gap]) * chance.random()
            job.reset()
            if job.run(partial(die, chance.randrange(count), delay)).status == -signal.SIGKILL:
                faults.append(job.unusable(expected) or job.unfinished(expected))
        report_faults(f"killed: {job.name}", list(filter(None, faults)), KILLS)


def mount(*options: str) -> bool:
    arguments = ["mount", "-t", "tmpfs", "-o", ",".join(options), "tmpfs", DISK]
    return subprocess.run(arguments, capture_output=True).returncode == 0


def pages_used() -> int:
    return sum(-(-len(content) // PAGE) for content in files().values())


@contextmanager
def room(pages: int) -> Iterator[Callable[[], object]]:
    """Leave so many pages free. Yields what a command must do first for that to hold."""
    if not DISK.is_mount():
        yield partial(resource.setrlimit, resource.RLIMIT_FSIZE, (pages * PAGE,) * 2)
        return
    ballast = DISK / "ballast"
    with ballast.open("wb") as file:
        os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(DISK).free - pages * PAGE)
    try:
        yield lambda: None
    finally:
        ballast.unlink()


def fill_under(job: Job) -> None:
    job.reset()
    before = pages_used()
    assert job.run().status == 0
    needed, expected, faults, filled = pages_used() - before, job.result(), [], 0
    if isinstance(job, Indexing | Rearranging):
        needed += 40  # for SQLite's log, which is gone when it has finished
    for pages in sorted({needed * step // DISK_SIZES for step in range(DISK_SIZES)}):
        job.reset()
        with room(pages) as prepare:
            outcome = job.run(prepare)
            fault = job.unusable(expected)
        filled += outcome.status != 0
        cause = "No space left|disk is full" if DISK.is_mount() else "File too large|full|I/O error"
        if outcome.status and not outcome.says(cause):
            fault = f"{len(outcome.errors)} lines, status {outcome.status}: {outcome.errors[-1:]}"
        faults.append(job.unfinished(expected) or fault)
    report_faults(f"full disk: {job.name}", list(filter(None, faults)), len(faults))
    report("  stopped by it", filled, f"of {len(faults)}", at_least=1)


def disks() -> None:
    if not mount("size=16m"):
        print("A tmpfs cannot be mounted here, so RLIMIT_FSIZE stands in for a full disk.")
    try:
        for job in jobs():
            fill_under(job)
    finally:
        if DISK.is_mount():
            subprocess.run(["umount", DISK], check=True)


def write_png(path: Path, width: int, height: int) -> None:
    """A row at a time, so that the forks do not inherit a large heap."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        checksum = zlib.crc32(kind + content)
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", checksum)

    packer, row = zlib.compressobj(1), b"\0" + bytes(COLOURS["red"]) * width
    pixels = b"".join(packer.compress(row) for _ in range(height)) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", pixels) + chunk(b"IEND", b""))


def report_cost(name: str, outcome: Outcome, right: bool, **seconds: float) -> None:
    report(f"{name}: {'as stated' if right else 'WRONG'}", outcome.seconds, "s", **seconds)
    report("  peak", outcome.megabytes, "MB")
    if not right:
        print(f"    status {outcome.status}: {outcome.errors[-1:]}")


def report_limit(name: str, under: Outcome, over: Outcome) -> None:
    report_cost(f"{name}, at the limit", under, under.status == 0)
    report_cost(f"{name}, over it", over, over.says("over the limit|characters"), at_most=2)


def picture_limits() -> None:
    width = 20_000
    height = MAX_PIXELS // width
    for name, rows in {"under": height, "over": height + 1}.items():
        write_png(Path(f"{name}.png"), width, rows)
        Image.new("RGB", (width, rows), COLOURS["red"]).save(f"{name}.jpg")
        Image.new("I;16", (width, rows), 40_000).save(f"{name}.tif")
    peaks = {}
    for kind, suffix in {"PNG": "png", "JPEG": "jpg", "16-bit TIFF": "tif"}.items():
        under, over = (command([*DESCRIBE, f"{name}.{suffix}"]) for name in ("under", "over"))
        report_limit(kind, under, over)
        peaks[kind] = under.megabytes
    Path("cut.png").write_bytes(Path("under.png").read_bytes()[:-5000])
    for name, source, cores in [
        ("PNGs", "under.png", 2),
        ("PNGs", "under.png", 16),
        ("cut-off PNGs", "cut.png", 2),
    ]:
        folder = Path(tempfile.mkdtemp(dir="."))
        for number in range(3):
            shutil.copy(source, folder / f"{number}.png")
        outcome = command([*DESCRIBE, folder], patch("os.cpu_count", return_value=cores).start)
        right = outcome.status == (source == "cut.png")
        report_cost(f"three such {name}, as on {cores} cores", outcome, right)
        report("  beside one", outcome.megabytes / peaks["PNG"], "times", at_most=1.25)


def text_of(length: int) -> str:
    return ("A red barn fills it. " * length)[: length - 1] + "."


def text_limits() -> None:
    texts = [text_of(MAX_TEXT_CHARACTERS + extra) for extra in (0, 1)]
    for method in ("default", "text", "encoding"):
        outcomes = (command(["search", "index", text, "--method", method]) for text in texts)
        report_limit(f"a query, by the {method} method", *outcomes)
    outcomes = []
    for text in texts:
        folder = shutil.copytree("photos", f"text-{len(text)}")
        Path(folder, "red0.txt").write_text(text)
        outcomes.append(command([TRAIN[0], folder, *TRAIN[2:], *BRIEFLY, "-o", f"{folder}-run"]))
    report_limit("a text to train on", *outcomes)


def upload_limits() -> None:
    picture_of("red").save(picture := io.BytesIO(), "PNG")
    process, errors = start(["serve", "--model", "model", "--port", 0])
    try:
        port = int(re.search(r"127\.0\.0\.1:(\d+)", errors.readline())[1])
        for manner in ("with its length", "in chunks"):
            for name, extra, expected in [("at the limit", 0, 200), ("over it", 1, 413)]:
                whole = picture.getvalue().ljust(MAX_UPLOAD_BYTES + extra, b"\0")
                body = iter([whole]) if manner == "in chunks" else whole
                started = time.perf_counter()
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as link:
                    with suppress(ConnectionError):  # a refusal may come before the last byte goes
                        link.request("POST", "/api/describe", body)
                    status = link.getresponse().status
                verdict = "as stated" if status == expected else f"WRONG, {status}"
                seconds = time.perf_counter() - started
                report(f"an upload {manner}, {name}: {verdict}", seconds, "s elapsed")
    finally:
        os.kill(process, signal.SIGKILL)
        report("  the server's peak", finish(process, errors).megabytes, "MB")


def limits() -> None:
    small = command([*DESCRIBE, "photos/red0.png"])
    report_cost("a small picture, for comparison", small, small.status == 0)
    text_limits()
    upload_limits()
    picture_limits()


def models() -> None:
    newer = json.dumps(json.loads(Path("model", SETTINGS).read_text()) | {"format": 99}).encode()
    damages, faults = [(SETTINGS, newer, "upgrade parascribe")], []
    for name in MODEL_FILES:
        whole = Path("model", name).read_bytes()
        damages += [(name, cut, name) for cut in (None, b"", whole[: len(whole) // 2], whole[:-3])]
    for name, content, message in damages:
        shutil.rmtree("damaged", ignore_errors=True)
        shutil.copytree("model", "damaged", ignore=shutil.ignore_patterns("run.json", name))
        if content is not None:
            Path("damaged", name).write_bytes(content)
        for arguments in (["describe"], ["index", "-o", tempfile.mkdtemp(dir=".")]):
            outcome = command([*arguments, "photos", "--model", "damaged"])
            if len(outcome.errors) != 1 or not outcome.says(message):
                faults.append(f"{arguments[0]}, {name}: {outcome.errors[-1:]}")
    report_faults("a damaged or newer model, without one clear line", faults, 2 * len(damages))


def set_up() -> None:
    """Make the model and an index in this process, which also imports all that they need."""
    os.environ.update(PARASCRIBE_CACHE="cache", TOKENIZERS_PARALLELISM="false")
    torch.set_num_threads(1)  # a pool of threads would not survive a fork
    indexing.COMMIT_EVERY = 4  # so that a few pictures make several commits
    DISK.mkdir()
    make_pictures(Path("photos"), each=3)
    with redirect_stderr(io.StringIO()):
        make_encoder(Path("encoder"), COLOURS)
        for arguments in (
            [*TRAIN, "--epochs", 2, "-o", "model"],
            [*DESCRIBE, "photos", "-o", "first.jsonl"],
            [*INDEX, "index"],
        ):
            with suppress(SystemExit):
                cli.main(list(map(str, arguments)))


def main(names: list[str]) -> None:
    parts = {part.__name__: part for part in (kills, disks, limits, models)}
    if not set(names) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        set_up()
        for name in names or parts:
            parts[name]()


if __name__ == "__main__":
    name_the_machine()
    main(sys.argv[1:])
