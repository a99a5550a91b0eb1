"""`parascribe evaluate` beside pycocoevalcap (which needs Java): the same scores, and how fast.

Usage: scoring.py REFERENCES RESULTS... (COCO files)
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path

from common import PARASCRIBE, name_the_machine, report, run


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
        sides.append((texts, PTBTokenizer().tokenize(texts)))
    truth, guess = sides[0][1], sides[1][1]
    with contextlib.redirect_stdout(sys.stderr):
        bleu = Bleu(4).compute_score(truth, guess)
    scores = {f"Bleu_{n + 1}": (bleu[0][n], bleu[1][n]) for n in range(4)}
    for name, scorer in {"METEOR": Meteor(), "ROUGE_L": Rouge(), "CIDEr": Cider()}.items():
        scores[name] = scorer.compute_score(truth, guess)
    print(
        json.dumps(
            {
                "scores": {name: (total, list(items)) for name, (total, items) in scores.items()},
                "sides": sides,
            }
        )
    )


def compare(references: str, results: str) -> None:
    from parascribe import Scorer
    from parascribe.metrics.ptb import tokenize

    print(Path(results).name)
    ours = run(*PARASCRIBE, "evaluate", results, references, "--json", repeats=3)
    theirs = run(sys.executable, __file__, "--peer", references, results)
    report("pycocoevalcap", theirs.seconds, "s")
    report("pycocoevalcap, peak memory", theirs.megabytes, "MB")
    report("parascribe evaluate, with intervals, baseline and health", ours.seconds, "s")
    report("  times as fast", theirs.seconds / ours.seconds, "x", at_least=10)
    report("  peak memory", ours.megabytes, "MB", at_most=500)

    answer = json.loads(theirs.output)
    (_, truth), (_, guess) = answer["sides"]
    same = Scorer(list(truth.values()), tokenized=True).score(
        [texts[0] for texts in guess.values()]
    )
    gaps = [abs(same.per_item()[m] - items).max() for m, (_, items) in answer["scores"].items()]
    gaps += [abs(same.corpus()[m] - total) for m, (total, _) in answer["scores"].items()]
    raw = [abs(json.loads(ours.output)[m] - total) for m, (total, _) in answer["scores"].items()]
    report("  largest gap on the same tokens", 1e6 * max(gaps), "millionths", at_most=1)
    report("  largest corpus gap from raw text", 1e6 * max(raw), "millionths", at_most=200)
    pairs = [
        pair
        for texts, tokens in answer["sides"]
        for key in texts
        for pair in zip(texts[key], tokens[key], strict=True)
    ]
    report(
        "  texts that tokenise differently",
        sum(tokenize(t["caption"]) != tokens for t, tokens in pairs),
        f"of {len(pairs)}",
    )


def first_use(references: str, results: str) -> None:
    with tempfile.TemporaryDirectory() as empty:
        caches = f"PARASCRIBE_CACHE={empty}", f"NUMBA_CACHE_DIR={empty}"
        cost = run("env", *caches, *PARASCRIBE, "evaluate", results, references)
    report("first use, with no caches", cost.seconds, "s", at_most=60)
    report("  peak memory", cost.megabytes, "MB")


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        peer(*sys.argv[2:])
    else:
        name_the_machine()
        first_use(*sys.argv[1:3])
        for file in sys.argv[2:]:
            compare(sys.argv[1], file)
