"""The nightly command on a large archive in which nothing is new. Linux only.

Usage: archives.py [PICTURES [FOLDER]]

The first pass is made with tiny files, a stand-in model, and empty sidecars, which a rerun does not
open. Each rerun is the real command in a process of its own.
FOLDER keeps the archive for another time.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from common import PARASCRIBE, name_the_machine, report

FLAGS = ["--sidecar", "xmp", "--index", "index"]
PER_FOLDER = 500


def first_pass(count: int) -> None:
    import numpy as np
    import pytest
    from PIL import Image
    from stand_ins import WIDTH, StandIn

    from parascribe import Description, Sentence, cli
    from parascribe.collection.collection import Collection
    from parascribe.retrieval import indexing

    class Wordy(StandIn):
        """Texts of the usual length, and no look at the pictures."""

        def description(self, case):
            said = (f"This is sentence {n} about the picture {case.name[-10:]}." for n in range(6))
            sentences = tuple(Sentence(text, 0.875) for text in said)
            return Description(case.name, sentences, None, ("one", "two", "three"), "", self.author)

        def regions(self, paths):
            return (np.zeros((1, WIDTH), np.float32) for _ in paths)

    def write(collection, record, targets, renew):
        listing, _, name = collection.folder.locate(record.path)
        Path(listing.folder, f"{name}.xmp").touch()
        listing.add(f"{name}.xmp")
        record.around, record.done = listing.around(name), "placed xmp"
        collection.catalog.put(record)

    for number in range(count):
        (folder := Path(f"photos/all/{number // PER_FOLDER:03}")).mkdir(parents=True, exist_ok=True)
        picture = Image.frombytes("L", (4, 1), number.to_bytes(4))
        picture.save(content := io.BytesIO(), "PNG")
        (folder / f"IMG_{number:06}.png").write_bytes(content.getvalue())
    with pytest.MonkeyPatch.context() as patch, suppress(SystemExit):
        patch.setattr("os.fsync", lambda _: None)
        patch.setattr(Collection, "write", write)
        patch.setattr(indexing, "COMMIT_EVERY", 1000)
        Wordy().install(patch)
        cli.main(["describe", "photos", *FLAGS, "-o", "results.jsonl"])


def measure(name: str, command: list[str], expected: str, is_target: bool = True) -> None:
    started = time.perf_counter()
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    said = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status or expected not in said.splitlines()[-1]:
        sys.exit(f"{name}: {said[-2000:]}")
    seconds, megabytes = (15, 500) if is_target else (None, None)
    report(name, time.perf_counter() - started, "s elapsed", at_most=seconds)
    report("  processor time", usage.ru_utime + usage.ru_stime, "s", at_most=seconds)
    report("  peak memory", usage.ru_maxrss / 1024, "MB", at_most=megabytes)


def main(count: int) -> None:
    if not Path("photos").exists():
        command = [sys.executable, __file__, "first", str(count)]
        measure(f"{count:,} new pictures, with the stand-ins", command, "0 failed", is_target=False)

    def rerun(name: str, folder: str, expected: str, *flags: str) -> None:
        command = [*PARASCRIBE, "describe", folder, *FLAGS, *flags]
        measure(name, command, f"0 described, {expected}, 0 missing")

    kept, moved = f"{count:,} kept, 0 moved", f"0 kept, {count:,} moved"
    rerun("unchanged", "photos", kept)
    rerun("unchanged, with a results file", "photos", kept, "-o", "results.jsonl")
    Path("photos").rename("renamed")
    rerun("the folder renamed", "renamed", moved)
    Path("renamed/all").rename("renamed/other")
    rerun("a folder in it renamed", "renamed", moved)
    Path("renamed/other").rename("renamed/all")
    subprocess.run([*PARASCRIBE, "describe", "renamed", *FLAGS], capture_output=True, check=True)
    for old, new in (("renamed", "again"), ("again", "photos")):
        Path(old).rename(new)
        rerun("the folder renamed, with a results file", new, moved, "-o", "results.jsonl")


if __name__ == "__main__":
    if sys.argv[1:2] == ["first"]:
        first_pass(int(sys.argv[2]))
    else:
        name_the_machine()
        with tempfile.TemporaryDirectory() as scratch:
            os.makedirs(place := sys.argv[2] if sys.argv[2:] else scratch, exist_ok=True)  # noqa: PTH103
            os.chdir(place)
            main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
