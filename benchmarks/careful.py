"""The default model, and stock SmolVLM-500M in transformers and in llama.cpp. all.py uses these.

Usage: careful.py ours|transformers PHOTO...    prints the seconds for the photos, once loaded
"""

import base64
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from common import PARASCRIBE

PEER, TOKENS, BATCH = "HuggingFaceTB/SmolVLM-500M-Instruct", 60, 16
IMAGE_TOKENS = 64  # for each time that SmolVLM sees a picture
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def seconds_for(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def ours(photos: list[str]) -> float:
    import parascribe

    model = parascribe.load("careful")
    model.describe(Path(__file__).parents[1] / "examples/cat.jpg")  # some parts load on first use
    return seconds_for(lambda: list(model.describe_many(photos)))


def transformers(photos: list[str]) -> float:
    from describing import peer

    describe, starts = peer(PEER, TOKENS), range(0, len(photos), BATCH)
    return seconds_for(lambda: [describe(photos[start : start + BATCH]) for start in starts])


@contextmanager
def _server(command: list[object], ready: str) -> Iterator[Callable[..., dict]]:
    """Start a server on a free port of loopback. Yields a function that posts to it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(path: str, body: bytes | None = None, kind: str = "application/json") -> dict:
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}{path}", body, {"Content-Type": kind}
        )
        with _DIRECT.open(request, timeout=1800) as answer:
            return json.load(answer)

    arguments = list(map(str, [*command, "--host", "127.0.0.1", "--port", port]))
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(arguments, stdout=log, stderr=log) as process,
    ):
        try:
            while process.poll() is None:
                try:
                    ask(ready)
                    break
                except OSError:
                    time.sleep(0.05)
            else:
                log.seek(0)
                sys.exit(f"failed: {' '.join(arguments)}\n{log.read()[-2000:]}")
            yield ask
        finally:
            process.terminate()


def one_request(photos: list[Path]) -> float:
    """The median seconds of each photo but the first, sent alone to `parascribe serve`."""
    with _server([*PARASCRIBE, "serve", "--model", "careful"], "/api/status") as ask:
        times = [
            seconds_for(lambda photo=photo: ask("/api/describe", photo.read_bytes(), "image/jpeg"))
            for photo in photos
        ]
    return statistics.median(times[1:])


def llama_cpp(
    binary: Path, model: Path, projector: Path, photos: list[Path]
) -> tuple[float, float, int]:
    """Seconds once loaded, seconds with loading, and how many times it sees a picture."""
    slots = min(BATCH, len(photos))
    command = [binary, "--model", model, "--mmproj", projector, "--threads", os.cpu_count()]
    command += ["--parallel", slots, "--ctx-size", 1536 * slots, "--cache-ram", 0, "--offline"]
    started = time.perf_counter()
    with _server(command, "/health") as ask, ThreadPoolExecutor(slots) as pool:

        def describe(photo: Path) -> dict:
            address = "data:image/jpeg;base64," + base64.b64encode(photo.read_bytes()).decode()
            content = [
                {"type": "image_url", "image_url": {"url": address}},
                {"type": "text", "text": "Describe this image in a paragraph."},
            ]
            settings = {"max_tokens": TOKENS, "ignore_eos": True, "temperature": 0, "top_k": 1}
            body = {"messages": [{"role": "user", "content": content}], **settings}
            return ask("/v1/chat/completions", json.dumps(body).encode())

        loaded = time.perf_counter()
        answers = list(pool.map(describe, photos))
        ended = time.perf_counter()
    print("llama.cpp wrote:", answers[0]["choices"][0]["message"]["content"], file=sys.stderr)
    assert {answer["usage"]["completion_tokens"] for answer in answers} == {TOKENS}
    return ended - loaded, ended - started, answers[0]["usage"]["prompt_tokens"] // IMAGE_TOKENS


if __name__ == "__main__":
    print({"ours": ours, "transformers": transformers}[sys.argv[1]](sys.argv[2:]))
