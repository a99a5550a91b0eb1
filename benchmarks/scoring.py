"""`parascribe evaluate` beside pycocoevalcap (which needs Java): the same scores, and how fast.

Usage: scoring.py REFERENCES RESULTS... (COCO files)
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from common import PARASCRIBE, Cost, name_the_machine, report, run


def peer(references: str, results: str) -> None:
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    sides = []
    for rows in (
        json.loads(Path(references).read_text())["annotations"],
        json.loads(Path(results).read_text()),
    ):
        texts = {}
        for row in sorted(rows, key=lambda row: str(row["image_id"])):
            texts.setdefault(str(row["image_id"]), []).append({"caption": row["caption"]})
        sides.append(PTBTokenizer().tokenize(texts))
    truth, guess = sides
    with contextlib.redirect_stdout(sys.stderr):
        bleu = Bleu(4).compute_score(truth, guess)
    scores = {f"Bleu_{n + 1}": (bleu[0][n], bleu[1][n]) for n in range(4)}
    for name, scorer in {"METEOR": Meteor(), "ROUGE_L": Rouge(), "CIDEr": Cider()}.items():
        scores[name] = scorer.compute_score(truth, guess)
    each = {name: dict(zip(truth, items, strict=True)) for name, (_, items) in scores.items()}
    print(json.dumps({name: (total, each[name]) for name, (total, _) in scores.items()}))


def compare(references: str, results: str) -> tuple[Cost, Cost, float]:
    """Our cost, pycocoevalcap's, and the largest gap in any score, of an item or of the corpus."""
    command = *PARASCRIBE, "evaluate", results, references, "--json"
    with tempfile.TemporaryDirectory() as scratch:
        run(*command, "--per-item", file := Path(scratch, "items.jsonl"))  # fills the caches too
        rows = list(map(json.loads, file.read_text().splitlines()))
    ours, theirs = (
        run(*command, repeats=3),
        run(sys.executable, __file__, "--peer", references, results),
    )
    totals, gaps = json.loads(ours.output), []
    for name, (total, items) in json.loads(theirs.output).items():
        gaps += (
            abs(totals[name] - total),
            *(abs(row[name] - items[row["image_id"]]) for row in rows),
        )
    return ours, theirs, max(gaps)


def flickr8k_sets(folder: Path, scratch: Path) -> dict[str, tuple[Path, Path]]:
    """Its test split and the whole, as COCO files. A result starts right and ends as another's."""
    captions, sets = {}, {}
    for line in (folder / "Flickr8k.token.txt").read_text().splitlines():
        captions.setdefault(line.partition("#")[0], []).append(line.partition("\t")[2])
    test = (folder / "Flickr_8k.testImages.txt").read_text().split()
    for name, keys in {"Flickr8k's test split": test, "all of Flickr8k": captions}.items():
        texts = [captions[key] for key in keys]
        references = [{"image_id": i, "caption": t} for i, own in enumerate(texts) for t in own]
        results = [
            {"image_id": i, "caption": " ".join(own[0].split()[:5] + texts[i - 1][1].split()[5:])}
            for i, own in enumerate(texts)
        ]
        sets[name] = scratch / f"references-{len(texts)}.json", scratch / f"{len(texts)}.json"
        for file, content in zip(sets[name], ({"annotations": references}, results), strict=True):
            file.write_text(json.dumps(content))
    return sets


def first_use(references: str, results: str) -> None:
    with tempfile.TemporaryDirectory() as empty:
        cost = run("env", f"PARASCRIBE_CACHE={empty}", *PARASCRIBE, "evaluate", results, references)
    report("first use, with no caches", cost.seconds, "s", at_most=60)
    report("  peak memory", cost.megabytes, "MB")


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        peer(*sys.argv[2:])
    else:
        name_the_machine()
        first_use(*sys.argv[1:3])
        for file in sys.argv[2:]:
            ours, theirs, gap = compare(sys.argv[1], file)
            report(f"{Path(file).name}: pycocoevalcap", theirs.seconds, "s")
            report("  its peak memory", theirs.megabytes, "MB")
            report("  parascribe evaluate", ours.seconds, "s")
            report("  its peak memory", ours.megabytes, "MB", at_most=500)
            report("  times as fast", theirs.seconds / ours.seconds, "x", at_least=15)
            report("  the same in processor time", theirs.cpu_seconds / ours.cpu_seconds, "x")
            report("  largest gap in a score", 1e9 * gap, "billionths", at_most=1)
