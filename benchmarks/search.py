"""Search quality beside plain SigLIP, and speed on large indexes of synthetic vectors.

Usage: search.py quality FLICKR8K_TOKEN_FILE
       search.py speed FOLDER_OF_5000_PHOTOS
"""

import json
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from common import PARASCRIBE, name_the_machine, report, run

from parascribe.captioners.folders import BUNDLED, fingerprint, identity
from parascribe.collection.identity import picture_id
from parascribe.data.folders import Walk
from parascribe.retrieval.store import VECTORS, Entry, Store
from parascribe.vision.space import centred, unit

WIDTH = 768
ABOUT = {"model": "bundled", "fingerprint": identity(BUNDLED), "bundled": fingerprint(BUNDLED)}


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


def rank_synthetic(folder: str) -> None:
    from parascribe.retrieval.embedder import Query
    from parascribe.retrieval.searching import Index

    index, random, seconds = Index(folder), np.random.default_rng(1), []
    for _ in range(12):
        sentences = unit(random.standard_normal((5, WIDTH), np.float32))
        started = time.perf_counter()
        index.rank(Query(np.append(unit(sentences.mean(0)), np.float32(-0.6)), sentences), 10)
        seconds.append(time.perf_counter() - started)
    index.search("a first query loads the text encoder")
    started = time.perf_counter()
    index.search("a red bus")
    print(json.dumps([float(np.median(seconds)), time.perf_counter() - started]))


def make_synthetic(folder: Path, count: int) -> None:
    """Real vectors' size, but one region a picture, which keeps a million within 4 GB of disk."""
    folder.mkdir()
    random, regions = np.random.default_rng(0), np.zeros(WIDTH, "<f2").tobytes()
    with (folder / VECTORS).open("wb") as file:
        for _ in range(count // 10_000):
            file.write(
                unit(random.random((10_000, WIDTH + 1), np.float32) - 0.5).astype("<f2").tobytes()
            )
    with closing(Store(folder, ABOUT)) as store, store.transaction():
        rows = ((row, b"/%d.jpg" % row) for row in range(count))
        store.database.executemany("INSERT INTO pictures VALUES (?, ?, '', '', '', '')", rows)
        store.database.executemany(
            "INSERT INTO features VALUES (?, '', ?)", ((row, regions) for row in range(count))
        )


def speed(photos: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for count, target in ((100_000, 50), (1_000_000, 500)):
            make_synthetic(folder := Path(scratch, str(count)), count)
            cost = run(sys.executable, __file__, "rank", folder)
            ranking, whole = json.loads(cost.output)
            report(f"ranking {count:,} entries", 1000 * ranking, "ms", at_most=target)
            report("  with reading a short query", 1000 * whole, "ms")
            report("  peak memory", cost.megabytes, "MB", at_most=4000)

        # Entries with the pictures' true ids, as a finished first run leaves them.
        (folder := Path(scratch, "photos")).mkdir()
        paths, nothing = list(Walk().pictures([Path(photos).resolve()])), np.zeros(WIDTH + 1)
        with closing(Store(folder, ABOUT)) as store:
            store.put([Entry(path, "", picture_id(path), "", "", *[nothing] * 3) for path in paths])
        cost = run(*PARASCRIBE, "index", Path(photos).resolve(), "--output", folder, repeats=3)
        report(f"indexing {len(paths):,} unchanged photos again", cost.seconds, "s", at_most=3)


if __name__ == "__main__":
    if sys.argv[1] == "rank":
        rank_synthetic(sys.argv[2])
    else:
        name_the_machine()
        {"quality": quality, "speed": speed}[sys.argv[1]](sys.argv[2])
