import json
import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parascribe import Scorer, UsageError, evaluate
from parascribe.metrics.health import health
from parascribe.metrics.ids import Lexicon
from parascribe.metrics.meteor.matches import MOST_MATCHES, list_matches
from parascribe.metrics.meteor.paraphrases import paraphrases
from parascribe.metrics.meteor.words import WordTable
from parascribe.metrics.names import METRICS
from parascribe.metrics.ptb import tokenize

PARITY = json.loads((Path(__file__).parent / "fixtures/parity.json").read_text())


def test_tokens_are_pycocoevalcaps():
    assert list(map(tokenize, PARITY["candidates"])) == PARITY["tokens"]


@pytest.mark.parametrize("metric", METRICS)
def test_scores_are_pycocoevalcaps(metric):
    scores = Scorer(PARITY["references"]).score(PARITY["candidates"], metrics=[metric])
    assert scores.per_item()[metric].tolist() == pytest.approx(PARITY["items"][metric], abs=1e-9)
    assert scores.corpus()[metric] == pytest.approx(PARITY["corpus"][metric], abs=1e-9)


def test_published_results_score_as_with_pycocoevalcap(shared_data):
    folder = shared_data / "stanford/scoring"
    scores = evaluate(folder / "results-scst.json", folder / "references.json").scores
    assert [scores[m] for m in ("Bleu_4", "METEOR", "ROUGE_L", "CIDEr")] == pytest.approx(
        [0.1087, 0.1777, 0.3220, 0.3217], abs=1e-4
    )


def test_prepared_references_serve_any_items_in_any_order():
    scorer, chosen = Scorer(PARITY["references"]), [12, 3, 12]
    scorer.score(["Words that the lexicon has yet to meet."], [0])
    scores = scorer.score([PARITY["candidates"][i] for i in chosen], chosen).per_item()
    for metric in METRICS:
        assert scores[metric].tolist() == pytest.approx(
            [PARITY["items"][metric][i] for i in chosen]
        )
    with pytest.raises(UsageError, match="between 0 and"):
        scorer.score(["a"], [99])


def test_line_breaks_are_spaces():
    assert tokenize("A dog\r\nsleeps\u2028here.") == "a dog sleeps here"


def test_decomposed_accents_score_as_composed_ones():
    results = {1: "Un café à côté du musée.", 2: "Ein Bär läuft über die Brücke."}
    references = {1: "Le café est à côté.", 2: "Der Bär läuft."}
    apart = {key: unicodedata.normalize("NFD", text) for key, text in results.items()}
    assert evaluate(apart, references).summary() == evaluate(results, references).summary()


@pytest.mark.parametrize(("ours", "theirs"), [("a", "a"), ("dog", "dogs"), ("big", "large")])
def test_repetitive_texts_are_scored_in_bounded_memory(ours, theirs):
    lexicon = Lexicon()
    ids = np.split(lexicon.encode([[ours] * 2000, [theirs] * 2000]).ids, 2)
    matches, _ = list_matches(*ids, WordTable(lexicon).current(), paraphrases())
    assert 2000 <= len(matches) <= MOST_MATCHES
    if ours == theirs:
        scores = Scorer([["a " * 2000]]).score(["a " * 2000], metrics=["METEOR"])
        assert scores.corpus()["METEOR"] == pytest.approx(1)


def test_scorers_run_from_a_read_only_install_with_no_home(tmp_path):
    (blocked := tmp_path / "file").touch()
    script = """if True:
        from numba.core.caching import InTreeCacheLocator
        InTreeCacheLocator.from_function = classmethod(lambda *_: None)
        from parascribe.metrics.ids import mix
        from parascribe.core.files import cache_folder
        from numpy import uint64
        print(mix(uint64(0), uint64(0)), any(cache_folder().rglob("*.nbi")))"""
    kept = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    home = {"HOME": str(blocked), "USERPROFILE": str(blocked), "LOCALAPPDATA": str(blocked)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=kept | home, text=True)
    assert printed.split()[1] == "True"


def test_health_counts_each_fault():
    texts = [
        "A horse pulls horses. It is on the.",
        "Big red bus. Big red bus.",
        "Big red bus.  Big red bus.",
    ]
    assert health(texts) == pytest.approx(
        {"distinct": 2 / 3, "repeats": 2 / 14, "echo": 1 / 6, "dangling": 1 / 6, "words": 20 / 3}
    )


TEXT = st.lists(
    st.sampled_from("a the dog dogs runs ran big large . , ( 's 2 1/2".split()), max_size=90
).map(" ".join)


@given(TEXT | st.text(max_size=40), TEXT | st.text(max_size=40))
def test_scores_stay_in_range_and_a_copy_is_perfect(candidate, reference):
    scores = Scorer([[reference], [candidate]]).score([candidate, candidate]).per_item()
    assert all(0 <= scores[m][0] <= (10 if m == "CIDEr" else 1) + 1e-9 for m in METRICS)
    perfect = float(bool(tokenize(candidate)))
    assert [scores[m][1] for m in ("Bleu_1", "ROUGE_L")] == pytest.approx([perfect] * 2)
