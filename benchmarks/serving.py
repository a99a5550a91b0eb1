"""The server under 16 clients, beside the same model describing the same photos in a batch.

Usage: serving.py FOLDER_OF_PHOTOS [COUNT]

Each of COUNT photos, by default 250, is sent four times.
"""

import json
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import PARASCRIBE, name_the_machine, report

import parascribe
from parascribe.data.folders import Walk

CLIENTS = 16


def main(folder: str, count: str = "250") -> None:
    photos = [Path(path).read_bytes() for path in list(Walk().pictures([folder]))[: int(count)]]
    requests = 4 * len(photos)
    model = parascribe.load("bundled")
    model.describe(photos[0])
    started = time.perf_counter()
    expected = [result.paragraph for result in model.describe_many(photos)]
    batch_rate = len(photos) / (time.perf_counter() - started)

    with subprocess.Popen(
        [*PARASCRIBE, "serve", "--model", "bundled", "--port", "0"],
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        address = re.search(r"http://\S+", server.stderr.readline())[0] + "api/describe"

        def ask(number: int) -> str | None:
            try:
                with urllib.request.urlopen(address, photos[number % len(photos)], 60) as answer:
                    return json.load(answer)["paragraph"]
            except OSError:
                return None

        try:
            ask(0)  # the server listens before its model has loaded
            started = time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as pool:
                answers = list(pool.map(ask, range(requests)))
            served_rate, started = requests / (time.perf_counter() - started), time.perf_counter()
            for number in range(20):
                ask(number)
            alone = (time.perf_counter() - started) / 20
        finally:
            server.terminate()
    wrong = sum(answer not in (None, expected[n % len(photos)]) for n, answer in enumerate(answers))
    report("describe_many", batch_rate, "a second")
    report(f"the server, {CLIENTS} clients", served_rate, "a second")
    report("  share of the batch rate", 100 * served_rate / batch_rate, "%", at_least=80)
    report("  failed", answers.count(None), f"of {requests}", at_most=0)
    report("  not the batch's paragraph for that photo", wrong, f"of {requests}", at_most=0)
    report("one request alone", 1000 * alone, "ms")


if __name__ == "__main__":
    name_the_machine()
    main(*sys.argv[1:])
