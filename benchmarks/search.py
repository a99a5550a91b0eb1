"""Search quality beside plain SigLIP, and speed on large indexes of synthetic vectors.

Usage: search.py quality FLICKR8K_TOKEN_FILE
       search.py speed [COUNT]
       search.py rerun FOLDER_OF_5000_PHOTOS
"""

import sys
import tempfile
import time
import timeit
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
from common import PARASCRIBE, name_the_machine, report, run

from parascribe.collection.identity import picture_id
from parascribe.collection.texts import Edited, Words
from parascribe.data.folders import Walk
from parascribe.retrieval.labels import Labels
from parascribe.retrieval.origin import about_model
from parascribe.retrieval.store import VECTORS, Entry, Store
from parascribe.vision.space import centred, unit

WIDTH = 768
ABOUT = about_model(None)


def quality(data: str) -> None:
    from scipy.stats import binomtest

    from parascribe.captioners.trained import Model
    from parascribe.data.text import join_captions
    from parascribe.experiments.study import Study
    from parascribe.retrieval.embedder import Embedder
    from parascribe.vision.encoders import SentenceEncoder
    from parascribe.vision.extract import cache_sentences

    study = Study.of(Model(), Path(data), "test")
    embedder, reader = Embedder(), SentenceEncoder(study.model.encoder.spec)
    regions = unit(np.stack([views[0] for views in study.raw]))
    vectors = embedder.vectors(regions)

    def encode(texts):  # through the cache, so that each text is read once for all methods
        return np.stack([np.load(file) for file in cache_sentences(reader, texts)]).astype(
            np.float32
        )

    embedder._reader = type("Cached", (), {"encode": staticmethod(encode)})
    for name, texts in {
        "one caption": [item.texts[0] for item in study.items],
        "five joined": [join_captions(item.texts) for item in study.items],
    }.items():
        queries = list(map(embedder.of_text, texts))
        mean = np.concatenate([query.sentences for query in queries]).mean(0)
        methods = {
            "default": [vectors @ query.probe + query.region_bonus(regions) for query in queries],
            "SigLIP, the first 64 tokens": encode(texts) @ regions[:, 0].T,
            "SigLIP, mean of sentences": [regions[:, 0] @ q.sentences.mean(0) for q in queries],
            "SigLIP, centred mean of sentences": np.stack(
                [centred(q.sentences, mean).mean(0) for q in queries]
            )
            @ centred(regions[:, 0], regions[:, 0].mean(0)).T,
        }
        ranks = {
            m: (s > np.diag(s)[:, None]).sum(1) + 1
            for m, s in zip(methods, map(np.array, methods.values()), strict=True)
        }
        for method, rank in ranks.items():
            wins, losses = (
                ((a == 1) & (b > 1)).sum()
                for a, b in ((ranks["default"], rank), (rank, ranks["default"]))
            )
            test = f"McNemar p {binomtest(wins, wins + losses).pvalue:.2g}" if wins + losses else ""
            print(
                f"{name}, {method:36} first {100 * (rank == 1).mean():.1f}  "
                f"top ten {100 * (rank <= 10).mean():.1f}  {test}"
            )


def search_synthetic(folder: str) -> None:
    """In CPU time, so run it with one thread. No query has been read before."""
    from parascribe.retrieval.searching import Index

    index = Index(folder)
    index.search("a first query loads the text encoder")
    within = {"folder": Path(folder).parent / "photos", "since": date(1950, 1, 1)}

    def search(query, is_filter_new=False, **options):
        index._read.cache_clear()
        if is_filter_new:
            index._snapshot = None
        index.search(query, **options)

    def timed(name, action, repeats=7, target=150):
        seconds = timeit.repeat(action, "", time.process_time, repeats, 1)
        report(f"  {name}", 1000 * np.median(seconds), "ms", at_most=target)

    for name, query, options in (
        ("a few words", "a red bus", {}),
        ("a name and a year", "Name77 in 1987", {}),
        ("words that most pictures have", "img family house", {}),
        ("with both filters", "a red bus", within),
        ("with both filters, for the first time", "a red bus", within | {"is_filter_new": True}),
        ("200 hits", "a red bus", {"top": 200}),
    ):
        timed(name, partial(search, query, **options))
    timed("the same query again", partial(index.search, "a red bus"))
    timed("reading a short query alone", partial(index.embedder.of_text, "a bus"), target=None)
    timed("one sentence 2,850 times", partial(search, "a cat. " * 2850), 1, 3000)
    many = " ".join(f"Cat {n}." for n in range(2000))
    timed("2,000 different sentences", partial(search, many), 1, 3000)


def make_synthetic(folder: Path, count: int) -> None:
    """Each picture has a caption, a keyword, a name and a day. 100,000 take 1.8 GB."""
    folder.mkdir()
    random = np.random.default_rng(0)
    regions = unit(random.standard_normal((10, WIDTH))).astype("<f2").tobytes()
    with (folder / VECTORS).open("wb") as file:
        for _ in range(count // 10_000):
            file.write(
                unit(random.random((10_000, WIDTH + 1), np.float32) - 0.5).astype("<f2").tobytes()
            )
    things = "red bus house dog lake garden bridge street".split()
    names = [f"photos/{1900 + row % 120}/IMG_{row}.jpg" for row in range(count)]

    def labels(row):
        caption = f"Name{row % 5000} with family, by the {things[row % 8]} {things[row % 7]}."
        text = Edited("", (), keywords=(things[row % 5],), words=Words(caption))
        return row, Labels(names[row], date(1900 + row % 120, 1, 1), text)

    with closing(Store(folder, ABOUT)) as store, store.transaction():
        rows = ((row, f"../{name}".encode()) for row, name in enumerate(names))
        store.database.executemany("INSERT INTO pictures VALUES (?, ?, '', '', '', '')", rows)
        store.database.executemany(
            "INSERT INTO features VALUES (?, '', ?)", ((row, regions) for row in range(count))
        )
        store.labels.put(map(labels, range(count)))


def speed(count: str = "100000") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        make_synthetic(folder := Path(scratch, "index"), int(count))
        cost = run(sys.executable, __file__, "search", folder)
        print(f"searching {int(count):,} pictures\n{cost.output}", end="")
        report("  peak memory", cost.megabytes, "MB", at_most=4000)


def rerun(photos: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        # Entries with the pictures' true ids, as a finished first run leaves them.
        (folder := Path(scratch, "photos")).mkdir()
        paths, nothing = list(Walk().pictures([Path(photos).resolve()])), np.zeros(WIDTH + 1)
        with closing(Store(folder, ABOUT)) as store:
            store.put([Entry(path, "", picture_id(path), "", "", *[nothing] * 3) for path in paths])
        cost = run(*PARASCRIBE, "index", Path(photos).resolve(), "--output", folder, repeats=3)
        report(f"indexing {len(paths):,} unchanged photos again", cost.seconds, "s", at_most=3)


if __name__ == "__main__":
    if sys.argv[1] == "search":
        search_synthetic(sys.argv[2])
    else:
        name_the_machine()
        commands = {command.__name__: command for command in (quality, speed, rerun)}
        commands[sys.argv[1]](*sys.argv[2:])
