"""The manual's table of speed and memory, as Markdown, with every peer timed in the same run.

Rows are printed as they are measured. Each measurement is a process of its own, since a child's
peak memory starts from its parent's size.
"""

import json
import os
import random
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import careful
import scoring
from common import PARASCRIBE, Cost, machine, run

Rows = Iterator[tuple[str, str, str, str, str]]
HEADINGS = "", "parascribe", "Peer", "Times as fast", "Target"
# ONNX Runtime has no such setting, and llama.cpp is fixed when it is built.
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "JAVA_TOOL_OPTIONS": "-XX:UseAVX=2",
}
QUERY_CHARACTERS = 20_000


def against(name: str, ours: float, peers: dict[str, float], target: float | None = None) -> tuple:
    """A row of seconds, set against the fastest peer."""
    ratio = min(peers.values()) / ours
    theirs = "; ".join(f"{peer} {seconds:.3g} s" for peer, seconds in peers.items())
    verdict = judged(f"{target:g}x", ratio >= target) if target else ""
    return name, f"{ours:.3g} s", theirs, f"{ratio:.1f}x", verdict


def judged(target: str, is_met: bool) -> str:
    return target if is_met else f"{target}: **missed**"


def photos(options: Namespace, count: int) -> list[Path]:
    found = sorted(options.folder.glob("*.jpg"))
    if len(found) < count:
        sys.exit(f"{options.folder}: has {len(found)} JPEGs, and {count} are needed")
    return found[:count]


@cache
def describe(*some: Path, repeats: int = 1) -> Cost:
    return run(*PARASCRIBE, "describe", "--model", "careful", *some, repeats=repeats)


def folder_rows(options: Namespace) -> Rows:
    some = photos(options, count := options.photos)
    ours = float(run(sys.executable, careful.__file__, "ours", *some).output)
    script = run(sys.executable, careful.__file__, "transformers", *some)
    peers = {"transformers": (float(script.output), script.seconds)}
    if options.llama:
        *seconds, views = careful.llama_cpp(*options.llama, some)
        peers["llama.cpp" + f" (seeing each {views} times)" * (views > 1)] = seconds
    loaded = {name: seconds[0] / count for name, seconds in peers.items()}
    yield against(f"`careful`, a photo among {count}, once loaded", ours / count, loaded, 2)
    whole = {name: seconds[1] for name, seconds in peers.items()}
    yield against(f"`careful`, {count} photos, whole process", describe(*some).seconds, whole)


def one_rows(options: Namespace) -> Rows:
    (photo,) = photos(options, 1)
    ours = describe(photo, repeats=options.repeats)
    theirs = run(sys.executable, careful.__file__, "transformers", photo, repeats=options.repeats)
    yield against(
        "`careful`, one photo, whole process", ours.seconds, {"transformers": theirs.seconds}, 1.5
    )


def request_rows(options: Namespace) -> Rows:
    seconds = careful.one_request(photos(options, 1 + options.requests))
    name = f"`careful`, one request to a running server (median of {options.requests})"
    yield name, f"{seconds:.3g} s", "", "", judged("2.5 s", seconds <= 2.5)


def memory_rows(options: Namespace) -> Rows:
    few, many = (describe(*photos(options, count)).megabytes / 1024 for count in options.memory)
    name = "`careful`, peak memory at {:,} and {:,} photos".format(*options.memory)
    is_met = max(few, many) <= 2.5 and many <= 1.1 * few
    yield name, f"{few:.2f} and {many:.2f} GB", "", "", judged("2.5 GB, within 10%", is_met)


def bundled_rows(options: Namespace) -> Rows:
    some = photos(options, 10 * options.photos)
    ours, theirs = json.loads(run(sys.executable, __file__, "--bundled", *some).output)
    name = f"`bundled`, a photo among {len(some)}, once loaded"
    yield against(name, 1 / ours, {"SmolVLM-256M": 1 / theirs}, 18)


def time_bundled(*some: str) -> list[float]:
    from describing import peer, rate

    import parascribe

    model = parascribe.load("bundled")
    ours = rate(lambda paths: list(model.describe_many(paths)), list(some))
    return [ours, rate(peer(), list(some[: min(careful.BATCH, len(some) // 10)]))]


def evaluate_rows(options: Namespace) -> Rows:
    with tempfile.TemporaryDirectory() as scratch:
        sets = {results.stem: (references, results) for references, results in options.scoring}
        if options.flickr8k:
            sets |= scoring.flickr8k_sets(options.flickr8k, Path(scratch))
        for name, files in sets.items():
            ours, theirs, gap = scoring.compare(*files)
            if gap > 1e-9:
                sys.exit(f"{name}: a score is {gap:g} away from pycocoevalcap's")
            name = f"`evaluate`, {name} ({json.loads(ours.output)['items']:,} items), whole process"
            print(
                f"processor time: {ours.cpu_seconds:.2f} and {theirs.cpu_seconds:.1f} s",
                file=sys.stderr,
            )
            yield against(name, ours.seconds, {"pycocoevalcap": theirs.seconds}, 15)


def query_rows(options: Namespace) -> Rows:
    with tempfile.TemporaryDirectory() as scratch:
        run(
            *PARASCRIBE,
            "index",
            *photos(options, options.photos),
            "-o",
            index := Path(scratch, "index"),
        )
        seconds = json.loads(run(sys.executable, __file__, "--query", index).output)
    name = (
        f"A query of {QUERY_CHARACTERS:,} characters, once loaded (slowest of {len(seconds)} kinds)"
    )
    yield name, f"{max(seconds):.3g} s", "", "", judged("3 s", max(seconds) <= 3)


def time_queries(folder: str) -> list[float]:
    import parascribe

    vocabulary = Path(parascribe.__file__).with_name("bundled") / "vocabulary.json"
    known = [word for word in json.loads(vocabulary.read_text())["tokens"] if word.isalpha()]
    words = random.Random(0).choices(known, k=QUERY_CHARACTERS)
    queries = ["a cat. " * QUERY_CHARACTERS, "猫" * QUERY_CHARACTERS]
    for size in (1, 8, 60, len(words)):  # words a sentence
        queries.append(". ".join(" ".join(words[i : i + size]) for i in range(0, len(words), size)))
    index = parascribe.Index(folder)
    index.search("a dog")
    return [careful.seconds_for(lambda q=q: index.search(q[:QUERY_CHARACTERS])) for q in queries]


ROWS = {
    "folder": folder_rows,
    "one": one_rows,
    "request": request_rows,
    "memory": memory_rows,
    "bundled": bundled_rows,
    "evaluate": evaluate_rows,
    "query": query_rows,
}
WORKERS = {"--bundled": time_bundled, "--query": time_queries}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="of JPEG photos")
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    add("--photos", type=int, default=32, help="how many; bundled gets ten times as many")
    add("--memory", type=int, nargs=2, default=(100, 2000), metavar=("FEW", "MANY"))
    add("--requests", type=int, default=5)
    add("--repeats", type=int, default=2, help="of the one-photo runs, of which the fastest counts")
    add(
        "--scoring",
        type=Path,
        nargs=2,
        action="append",
        default=[],
        metavar=("REFERENCES", "RESULTS"),
    )
    add("--flickr8k", type=Path, help="its folder, from which two more sets are scored")
    add("--llama", type=Path, nargs=3, metavar=("SERVER", "MODEL_GGUF", "MMPROJ_GGUF"))
    add("--avx2", action="store_true", help="hold torch, NumPy's BLAS and Java to AVX2")
    options = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    os.environ.update(AVX2 if options.avx2 else {})
    held = [f"OMP_NUM_THREADS={threads}"] if (threads := os.environ.get("OMP_NUM_THREADS")) else []
    print(", ".join([machine(), *["held to AVX2"] * options.avx2, *held]) + ".\n")
    print(f"| {' | '.join(HEADINGS)} |\n{'|---' * len(HEADINGS)}|", flush=True)
    for name in options.rows:
        started = time.perf_counter()
        for row in ROWS[name](options):
            print(f"| {' | '.join(row)} |", flush=True)
        print(f"{name}: took {time.perf_counter() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    if worker := WORKERS.get("".join(sys.argv[1:2])):
        print(json.dumps(worker(*sys.argv[2:])))
    else:
        main()
