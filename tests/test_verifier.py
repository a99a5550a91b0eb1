import pytest
import torch
from toys import COLOURS, VOCABULARY, picture_of

import parascribe
from parascribe.data.vocabulary import EOS
from parascribe.decoding.rules import Alternatives
from parascribe.models.batch import Text
from parascribe.models.phrases import Phrases
from parascribe.training.consensus import Consensus


def tokens(*sentences):
    return [(*VOCABULARY.encode(sentence), EOS) for sentence in sentences]


def test_phrases_tell_the_new_from_the_heard():
    phrases = Phrases(len(VOCABULARY))
    phrases.is_topic.copy_(torch.tensor([bool(key) for key in VOCABULARY.content_keys]))
    phrases.learn(Text.of([tokens("the dog runs here", "the cat sits")]))
    heard, mixed = phrases.unheard(Text.of([tokens("the cat sits", "the cat runs here")])).tolist()
    assert (heard, mixed) == ([0, 0, 0], [1, 2, 2])


def test_consensus_prefers_the_agreed_and_then_the_new():
    sentences = tokens(
        "the dog runs", "the dog runs", "the dogs runs", "the cat sits", "the cat sits", "here"
    )
    consensus = Consensus(sentences, [0, 1, 2, 0, 1, 2], VOCABULARY)
    assert consensus.gains().argmax() == 0
    consensus.take(0)
    assert consensus.gains().argmax() == 3


def test_only_a_clear_favourite_among_alternatives_is_allowed():
    scores = torch.tensor([[0.1, 0.7, 0.2], [0.1, 0.45, 0.45]]).log()
    Alternatives(torch.tensor([0, 1, 1]), 0.6)(scores, None)
    assert (scores > -100).tolist() == [[True, True, False], [True, False, False]]


@pytest.fixture(scope="module")
def verified(tmp_path_factory, pictures, tiny):
    settings = {
        "stages": ["meg", "length", "writer", "verifier"],
        "min_steps": 12,
        "val_share": 0.25,
        "verifier.strangers": ["noise"],
    }
    return parascribe.load(
        parascribe.train(
            pictures, tmp_path_factory.mktemp("verified"), epochs=5, settings=tiny | settings
        ).folder
    )


def test_a_users_own_model_can_have_a_verifier(verified):
    for colour in COLOURS:
        first = verified.describe(picture_of(colour, 1)).sentences[0]
        assert first.text == f"The picture is {colour}." and 0.5 < first.confidence <= 1


def test_an_asked_length_wins_and_doubt_is_marked(verified):
    picture = picture_of("red", 1)
    (opening,) = verified.describe(picture, min_confidence=1).sentences
    assert opening.doubtful
    sentences = verified.describe(picture, min_confidence=1, sentences=6).sentences
    assert len({s.text for s in sentences}) == 6 and all(s.doubtful for s in sentences)
