import json
import os
import random
import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from snowballstemmer.english_stemmer import EnglishStemmer

from parascribe import Scorer, UsageError, evaluate
from parascribe.metrics import health as health_module
from parascribe.metrics.constant import ConstantParagraph
from parascribe.metrics.health import health
from parascribe.metrics.ids import Lexicon
from parascribe.metrics.meteor.normalise import normalise
from parascribe.metrics.meteor.stems import stem
from parascribe.metrics.names import CHAIR, METRICS
from parascribe.metrics.prepared import Prepared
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
    """There are four million possible matches. Those near the diagonal are enough."""
    long, short = (
        Scorer([[f"{theirs} " * n]]).score([f"{ours} " * n], metrics=["METEOR"]).corpus()["METEOR"]
        for n in (2000, 20)
    )
    assert long == pytest.approx(short) and short > 0.5


def test_compiled_scorers_are_kept_and_survive_damage_or_an_unwritable_cache(tmp_path):
    script = """if True:
        import sys, parascribe
        scored = parascribe.evaluate({1: "A dog runs."}, {1: "The dog ran."})
        print(scored.scores, "numba" in sys.modules)"""
    expected = evaluate({1: "A dog runs."}, {1: "The dog ran."}).scores
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True) == f"{expected} False\n"
    )

    kernels = shutil.copytree(Path(os.environ["PARASCRIBE_CACHE"], "kernels"), tmp_path / "kernels")
    for file in kernels.iterdir():
        file.write_bytes(file.read_bytes()[:-99])
    script = """if True:
        from parascribe.metrics import hashing, native
        def refuse(*_): raise native.ParascribeError("read-only")
        native.write_bytes = refuse
        print(hex(hashing.hash_words(["a"])[0]))"""
    cache = os.environ | {"PARASCRIBE_CACHE": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=cache, text=True)
    assert printed.strip() == "0xaf63dc4c8601ec8c"  # FNV-1a's published value


def test_stems_are_snowballs():
    parts = """s ed ing ly y e l ies ied eed ation al li ogi ness ful ative ic ion er ment ' 's ize
    iti ous a t b yy w bli ent tional gener sk n hop at ss us enci ator ement""".split()
    choose, theirs = random.Random(0), EnglishStemmer()
    words = ["".join(choose.choices(parts, k=choose.randint(1, 5))) for _ in range(4000)]
    words += [*" ".join(PARITY["tokens"]).split(), "skies", "dying", "news", "earrings", "arsenal"]
    assert list(map(stem, words)) == theirs.stemWords(words)


AWKWARD = st.lists(
    st.sampled_from(
        [
            *"""a The dog dogs' 's '90s it's B. Mr. no. No. 2 1/2 3,000 , . ... sky., water.,
            U.S. (big) St. red. x-ray - -- * 1. "Stop" " '
            ` ’ é e\u0301 &amp; cannot and. of; Note: ! ? 猫。""".split(),
            *("\n", "\n\n", "\xa0", "\xad"),
        ]
    ),
    max_size=7,
).map(" ".join)


@given(st.lists(AWKWARD, min_size=1, max_size=8))
def test_working_word_by_word_gives_what_whole_texts_give(texts):
    lexicon, texts = Lexicon(), list(dict.fromkeys(texts))
    prepared = Prepared(texts, lexicon, lexicon, tokenized=False)
    for encoded, split in (
        (prepared.for_rouge, lambda t: t.split(" ") * bool(t)),
        (prepared.for_meteor, normalise),
    ):
        words = [
            [lexicon.words[i] for i in own] for own in np.split(encoded.ids, encoded.starts[1:-1])
        ]
        assert words == [split(tokenize(text)) for text in texts]
    with patch.object(health_module, "_words_alone", lambda _: None):
        whole = health(texts)
    assert health(texts) == whole


@given(*[st.lists(st.sampled_from("abc"), min_size=1, max_size=140)] * 2)
def test_rouge_finds_the_longest_common_subsequence(ours, theirs):
    ours, row = ours * 5, [0] * (len(theirs) + 1)
    for word in ours:
        above = row[:]
        for j, other in enumerate(theirs):
            row[j + 1] = above[j] + 1 if word == other else max(above[j + 1], row[j])
    scores = Scorer([[" ".join(theirs)]], tokenized=True).score([" ".join(ours)], None, ["ROUGE_L"])
    assert scores.corpus()["ROUGE_L"] == pytest.approx(
        2.44 * row[-1] / (len(ours) + 1.44 * len(theirs))
    )


@pytest.mark.parametrize(
    ("text", "invented", "mentions"),
    [
        ("Two Women and their puppies.", 0, 2),
        ("A man's cat watches a cat and three buses.", 3, 4),
        ("Hot dogs, teddy bears and wine glasses.", 3, 3),
        ("It is hot. Dogs sleep.", 0, 1),
        ("A baby elephant by a passenger train track.", 2, 2),
        ("Train tracks, a bat and a glass.", 0, 0),
        ("The seat of a toilet.", 1, 1),
        ("Children with knives feed geese on a seat.", 3, 4),
        ("", 0, 0),
    ],
)
def test_chair_counts_mentions_as_its_authors_do(text, invented, mentions):
    scores = Scorer([["A girl.", "Someone walks a poodle."]]).score([text], metrics=CHAIR)
    assert scores.statistics["CHAIRi"].tolist() == [[invented, mentions]]
    assert scores.corpus() == {"CHAIRs": invented > 0, "CHAIRi": invented / max(1, mentions)}


def test_the_constant_is_composed_of_what_is_usual_and_owes_nothing_to_its_own_picture():
    usual = ["The sky is blue above the field.", "There are trees in the background."]
    texts = {n: f"Only{n} here{n} is{n} this{n} thing{n}. {usual[n % 2]}" for n in range(30)}
    scored = evaluate(texts, texts)
    assert all(sentence in scored.constant_paragraph for sentence in usual)
    assert not any(f"Only{n} " in text for n, text in enumerate(scored.constant.paragraphs))
    one_of_them = evaluate(dict.fromkeys(range(2, 30), texts[0]), texts, subset=True)
    assert scored.constant.scores["Bleu_4"] > 1.5 * one_of_them.scores["Bleu_4"]


def test_the_constant_reads_every_reference_and_takes_any_text():
    items = [[f"Odd{n} words{n} here{n} now{n} again{n}", "A dog runs on grass"] for n in range(9)]
    assert ConstantParagraph(items).text == "A dog runs on grass."
    assert ConstantParagraph([[""], ["..."]]).text == ""


def test_the_constant_is_as_strong_as_one_written_for_stanford(shared_data):
    folder = shared_data / "stanford/dev"
    scored = evaluate(folder / "peers/constant.jsonl", folder / "references.json")
    for metric in ("Bleu_1", "Bleu_4", "METEOR", "CIDEr"):
        assert scored.constant.scores[metric] > scored.scores[metric] - 0.01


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
