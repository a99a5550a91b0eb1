"""Every command and route at a usual size and at ten times that, with toy models. Linux only.

Usage: growth.py [describing] [documents] [searching] [serving] [scoring] [training] [analyses]

Each step runs in this process, after a warm-up, and is timed in processor seconds. Ten times the
input should take at most about ten times as long; memory is how far the step raised the peak.
"""

import gc
import io
import json
import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
import pytest
from common import name_the_machine
from PIL import Image
from stand_ins import StandIn
from toys import COLOURS, TINY, as_flags, make_encoder, make_pictures, paragraph_about

import parascribe
from parascribe import cli
from parascribe.data.dataset import read_dataset

Steps = Iterator[tuple[str, Callable[[], object]]]
MOST_GROWTH, NOTICEABLE_SECONDS = 15, 0.3
SCRATCH = tempfile.TemporaryDirectory()
WORDS = [a + b + c for a in "bdfglmprst" for b in ("a", "ee", "i", "oo", "u") for c in "dglmnpst"]


def command(*arguments: object, statuses: tuple = (0,)) -> Callable[[], None]:
    def run() -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
            try:
                cli.main(list(map(str, arguments)))
            except SystemExit as stopped:
                assert (stopped.code or 0) in statuses, errors.getvalue()[-500:]

    return run


@cache
def tiny() -> dict:
    return {**TINY, "vision.encoder": str(make_encoder(Path(SCRATCH.name, "encoder"), COLOURS))}


@cache
def toy_model() -> Path:
    photos, folder = make_pictures(Path(SCRATCH.name, "photos"), 4), Path(SCRATCH.name, "model")
    parascribe.train(photos, folder, epochs=4, settings={**tiny(), "min_steps": 12})
    return folder


def prose(words: int, sentence: int = 9, seed: int = 0) -> str:
    chosen = random.Random(seed).choices(WORDS, k=words)
    return " ".join(" ".join(chosen[i : i + sentence]) + "." for i in range(0, words, sentence))


def pictures(pattern: str, count: int, same: bool = False, texts: bool = False) -> list[Path]:
    paths = [Path(pattern.format(number)) for number in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(0 if same else number).integers(0, 255, (4, 4, 3), np.uint8)
        Image.fromarray(pixels).resize((48, 40)).save(path)
        if texts:
            text = paragraph_about(list(COLOURS)[number % 4])
            path.with_suffix(".txt").write_text(f"{text} {prose(6, seed=number)}")
    return paths


def describing(scale: float) -> Steps:
    count = int(200 * scale)
    with pytest.MonkeyPatch.context() as patch:
        StandIn().install(patch)
        pictures("one/{}.jpg", count)
        for name in ("a.jsonl", "a.csv"):
            yield f"{count} pictures, to {name}", command("describe", "one", "-o", name)
        yield f"{count}, as COCO results", command("describe", "one", "--format", "coco")
        yield f"{count}, .txt beside", command("describe", "one", "--sidecar", "txt")
        yield f"{count}, then .xmp too", command("describe", "one", "--sidecar", "xmp")
        for path in list(Path("one").iterdir()):
            path.rename(path.with_name("x" + path.name) if path.suffix == ".jpg" else path)
        yield f"{count}, all renamed", command("describe", "one", "-o", "a.csv")
        pictures("many/{}/same.jpg", count, same=True)
        yield f"{count} copies in as many folders", command("describe", "many", "-o", "b.csv")
        Path("many").rename("moved")
        yield f"{count} copies, moved", command("describe", "moved", "-o", "b.csv")
        named = pictures("named/{}.jpg", count)
        yield f"{count} named one by one", command("describe", *named, "--sidecar", "txt")
    some = pictures("toy/{}.jpg", count // 5)
    describe = partial(command, "describe", "--model", toy_model())
    yield f"{len(some)} with the toy model", describe("toy")
    yield f"--words {count // 5}", describe(some[0], "--words", count // 5)
    forbidden = [part for word in (WORDS * 9)[:count] for part in ("--forbid", f"the {word}")]
    yield f"{count} --forbid", describe(some[0], *forbidden)


def documents(scale: float) -> Steps:
    import docx
    from alt_toys import StandIn as Seeing

    count = int(100 * scale)
    paths, word = pictures("site/{}.png", count), docx.Document()
    for number, path in enumerate(paths):
        Path(f"site/{number}.html").write_text(f'<p>{prose(30)}<img src="{path.name}"></p>')
        word.add_paragraph(prose(30))
        word.add_picture(str(path))
    word.save("long.docx")
    Path("long.html").write_text("".join(f'<p>{prose(30)}</p><img src="{p}">' for p in paths))
    Path("line.html").write_text("<p>" + "".join(f'{prose(9)} <img src="{p}">' for p in paths))
    Path("long.md").write_text("".join(f"{prose(30)}\n\n![]({path})\n\n" for path in paths))
    Path("line.md").write_text("".join(f"{prose(9)} ![]({path}) " for path in paths))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("parascribe.captioners.loading.load", lambda *_: Seeing())
        for name in ("site", "long.html", "line.html", "long.md", "line.md", "long.docx"):
            yield f"{count} in {name}, --check", command("alt", name, "--check", statuses=(1,))
            yield f"{count} in {name}, --write", command("alt", name, "--write", statuses=(0, 1))


def searching(scale: float) -> Steps:
    count = int(100 * scale)
    first, *_ = pictures("photos/{}.jpg", count, texts=True)
    index = command("index", "photos", "-o", "index", "--model", toy_model())
    yield f"index {count}", index
    yield f"index {count} again", index
    yield f"search {count}, all shown", command("search", "index", "a red barn", "--top", count)
    yield f"search {count} by picture", command("search", "index", "--picture", first)
    Path("queries").write_text("\n".join(prose(5, seed=n) for n in range(count // 5)))
    yield f"{count // 5} queries", command("search", "index", "--queries", "queries", "--top", 1)
    size = 20 * count
    for kind, text in {
        "prose": prose(size),
        "one word": "a" * size,
        "quotes": '"a" ' * size,
    }.items():
        yield f"a query of {size} characters, {kind}", command("search", "index", text[:size])


def serving(scale: float) -> Steps:
    from fastapi.testclient import TestClient
    from servers import app_for, eventually

    count = int(150 * scale)
    paths = pictures("photos/{}.jpg", count, texts=True)
    Path("photos/a.html").write_text("".join(f'<p>A<img src="{p.name}"></p>' for p in paths))
    command("index", "photos", "-o", "index", "--model", toy_model())()
    app = app_for(Path("photos"), parascribe.load(toy_model()), index=Path("index"))
    client = TestClient(app, "http://127.0.0.1")

    def ask(method: str, path: str, body: object = None, **query: object) -> Callable:
        sent = {"content": body} if isinstance(body, bytes) else {"json": body}
        return lambda: client.request(
            method, f"/api/{path}", params=query, **sent
        ).raise_for_status()

    def start() -> None:
        client.__enter__()
        ask("PUT", "paused", True)()
        eventually(lambda: not ask("GET", "status")().json()["is_scanning"])

    yield f"starting on {count}", start
    try:
        yield "search", ask("POST", "search", {"query": "a red barn"})
        yield "folder", ask("GET", "folder")
        for shelf in ("collection", "documents"):
            ids = ask("POST", f"{shelf}/list", {})().json()["ids"]
            yield f"{shelf}/list by doubt", ask("POST", f"{shelf}/list", {"order": "doubt"})
            yield f"{shelf}/list by query", ask("POST", f"{shelf}/list", {"q": "a green meadow"})
            yield f"{shelf}/folders", ask("GET", f"{shelf}/folders")
            yield f"{shelf}/items", ask("POST", f"{shelf}/items", ids[:15])
            yield f"{shelf}/picture", ask("GET", f"{shelf}/picture", id=ids[-1])
            yield f"{shelf}/draft", ask("POST", f"{shelf}/draft", id=ids[-1])
            yield f"{shelf}/item", (read := ask("GET", f"{shelf}/item", id=ids[-1]))
            edit = {
                "paragraph": prose(2 * count),
                "alt_text": "A.",
                "version": read().json()["version"],
            }
            edit["keywords"] = [prose(2, seed=n) for n in range(count // 2)]
            yield f"{shelf}/item, saved", ask("PUT", f"{shelf}/item", edit, id=ids[-1])
            version = read().json()["version"]
            yield f"{shelf}/undo", ask("POST", f"{shelf}/undo", id=ids[-1], version=version)
            yield f"{shelf}/export", ask("POST", f"{shelf}/export", ids)
        yield "status", ask("GET", "status")
        entries = [{"image": "same.jpg", "paragraph": prose(40)}] * count
        yield f"export of {count}", ask("POST", "export", entries)
        Image.effect_noise((count, 2000), 40).save(upload := io.BytesIO(), "PNG")
        for route in ("describe", "preview"):
            yield f"{route}, {count} x 2000 pixels", ask("POST", route, upload.getvalue())
    finally:
        client.__exit__(None, None, None)


def scoring(scale: float) -> Steps:
    def evaluate(results: list[str], references: list[list[str]], *more: object) -> Callable:
        rows = [(i, text) for i, texts in enumerate(references) for text in texts]
        Path("r.csv").write_text("image,text\n" + "".join(f"{i}.jpg,{t}\n" for i, t in rows))
        rows = [{"image": f"elsewhere/{i}.jpg", "text": text} for i, text in enumerate(results)]
        Path("o.json").write_text(json.dumps(rows))
        return command("evaluate", "o.json", "r.csv", *more)

    count = int(1000 * scale)
    texts = [prose(40, seed=n) for n in range(2 * count)]
    coco = {"categories": [{"id": 1, "name": "dog"}]}
    coco["annotations"] = [{"image_id": n % count, "category_id": 1} for n in range(5 * count)]
    Path("i.json").write_text(json.dumps(coco))
    more = "--instances", "i.json", "--against", "o.json", "--per-item", "p", "--html", "h"
    yield (
        f"{count} items, all options",
        evaluate(texts[:count], [[t] for t in texts[count:]], *more),
    )
    yield f"{count} references for one", evaluate(texts[:1], [texts[:count]])
    size = 2 * count
    kinds = {"prose": prose(size), "sentences": prose(size, 1), "one word": "y" * size}
    kinds |= {f'"{part}"': part * size for part in ("a ", "big large ", "hot dog ", "a.", "B. ")}
    for kind, text in kinds.items():
        yield f"{size} characters, {kind}", evaluate([text[: size - 2]], [["x " + text[2:size]]])


def training(scale: float) -> Steps:
    count = int(100 * scale)
    train = partial(command, "train", "--epochs", 0, *as_flags(tiny()))
    pictures("photos/{}/0.jpg", count, texts=True)
    yield f"a folder of {count}", train("photos", "-o", "a")
    rows = (f"{n}/0.jpg,{prose(30, seed=n + k)}\n" for n in range(count) for k in range(3))
    Path("rows.csv").write_text("image,text\n" + "".join(rows))
    yield f"a table of {3 * count}", train("rows.csv", "--images", "photos", "-o", "b")
    Path("texts.txt").write_text("\n".join(prose(30, seed=n) for n in range(5 * count)))
    yield f"{5 * count} texts", partial(read_dataset, "texts.txt")
    yield "export", command("export", "b", "-o", "exported")
    describe = "describe", "--data", "rows.csv", "--images", "photos", "--model", "b"
    yield "describe a saved split", command(*describe, "--split", "val")


def analyses(scale: float) -> Steps:
    count = int(20 * scale) + 4
    pictures("photos/{}.jpg", count, texts=True)
    more = {
        "similar": ["A barn."],
        "map": ["-o", "map"],
        "reconstruct": [],
        "lengths": [],
        "retrieval": [],
    }
    for name, own in more.items():
        yield f"{name}, {count}", command("analyze", name, "photos", *own, "--model", toy_model())


def megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measured(part: Callable[[float], Steps], scale: float) -> Iterator[tuple[str, float, float]]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, step in part(scale):
            gc.freeze()  # or a collection of everything imported would land on some step
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            before, started = megabytes("VmRSS"), time.process_time()
            step()
            yield name, time.process_time() - started, megabytes("VmHWM") - before


def main(names: list[str]) -> None:
    parts = describing, documents, searching, serving, scoring, training, analyses
    if set(names) - {part.__name__ for part in parts}:
        sys.exit(__doc__)
    name_the_machine()
    for part in (part for part in parts if part.__name__ in names or not names):
        print(part.__name__, flush=True)
        _, usual = list(measured(part, 0.1)), list(measured(part, 1))
        for index, (name, seconds, peak) in enumerate(measured(part, 10)):
            _, usual_seconds, usual_peak = usual[index]
            is_steep = seconds > max(NOTICEABLE_SECONDS, MOST_GROWTH * usual_seconds)
            print(
                f"  {name:44}{usual_seconds:7.2f} to {seconds:6.2f} s"
                f"{usual_peak:6.0f} to {peak:4.0f} MB{'  GROWS TOO FAST' * is_steep}",
                flush=True,
            )


if __name__ == "__main__":
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    main(sys.argv[1:])
