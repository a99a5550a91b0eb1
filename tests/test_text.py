import pytest
from hypothesis import given
from hypothesis import strategies as st

from parascribe import ParascribeError
from parascribe.data.glove import read_word_vectors
from parascribe.data.text import count_words, detokenize, join_captions, split_sentences, tokenize
from parascribe.data.tokenizer import UNK
from parascribe.data.vocabulary import Vocabulary, WordCounts


@pytest.mark.parametrize(
    "sentences",
    [
        ["A 3.5 cm mass is seen.", "It is round."],
        ["The arch is in St. Louis.", "Dr. J. Smith is on Main St.", "The road is wet."],
        ["It measures 4 cm.", "no fluid is seen."],
        ['The sign says "Stop!"', "Is it red?", "Yes"],
        ["Fruit, e.g. Gala apples, is in crate no. 5.", "It has the letter A.", "The end."],
        ["Это собака.", "Она спит."],
        ["यह कुत्ता है।", "वह सो रहा है।"],
    ],
)
def test_splits_sentences(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_line_breaks_end_only_lists_and_blocks():
    text = "A wrapped\nline\n\nFindings\n1. Mass\n- Fluid\nMRI: normal"
    assert split_sentences(text) == ["A wrapped line", "Findings", "Mass", "Fluid", "MRI: normal"]


@pytest.mark.parametrize(
    "sentence",
    [
        "The man's T-shirt (blue) isn't clean, at 10:30.",
        "A 3.5 cm mass and/or 50% of L4-L5 in St. Louis.",
        "Größe und Café, ναι, да.",
        "猫が寝ている、静かに。",
        "यह कुत्ता है।",
        "هذا كلب، نائم.",
    ],
)
def test_words_survive_the_vocabulary(sentence):
    vocabulary = Vocabulary.build(WordCounts([sentence]), 100, 2)
    assert vocabulary.decode(vocabulary.encode(sentence)) == sentence


def test_detokenize_tidies():
    assert detokenize([",", "a", "(", "dog", ",", ",", "runs", ","]) == "A dog, runs."


def test_counts_words_without_punctuation():
    assert count_words("The man's hat, 3.5 cm (wide).") == 6


def test_joins_captions():
    assert join_captions(["A dog ", "It runs .", "Why?"]) == "A dog. It runs . Why?"


def test_vocabulary_keeps_the_commonest_words_that_have_vectors():
    vocabulary = Vocabulary.build(
        WordCounts(["b b b a a c d d d d"]), 2, 1, allowed={"a", "b", "c"}
    )
    assert vocabulary.encode("b a c d") == [4, 5, UNK, UNK]


def test_reads_word_vectors(tmp_path):
    (file := tmp_path / "v.txt").write_text("3 2\nDog 9 9\ndog 1 2\n. . . 0 0\ncat 3 x\n")
    assert read_word_vectors(file, {"dog", "."})["dog"].tolist() == [1, 2]
    with pytest.raises(ParascribeError, match=r"v\.txt, line 5"):
        read_word_vectors(file, {"cat"})


@given(st.text("ab A1.!?\n\"'()猫。-", max_size=60) | st.text(max_size=60))
def test_splitting_loses_no_letter(text):
    sentences = split_sentences(text)
    assert [c for c in "".join(sentences) if c.isalpha()] == [c for c in text if c.isalpha()]
    assert all("\n" not in sentence and tokenize(sentence) for sentence in sentences)
