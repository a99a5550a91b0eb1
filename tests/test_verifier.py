import numpy as np
import pytest
import torch
from toys import COLOURS, VOCABULARY, picture_of

import parascribe
from parascribe.core.distributed import Distributed
from parascribe.data.tokenizer import EOS
from parascribe.data.vocabulary import Vocabulary, WordCounts
from parascribe.generation.drafting import Candidate
from parascribe.generation.paragraphs import Length
from parascribe.models.batch import Groups, Regions, TextBatch
from parascribe.training.objectives import mismatch
from parascribe.verification.checker import Verified
from parascribe.verification.discourse import DiscourseStats
from parascribe.verification.ngrams import NgramFilter
from parascribe.verification.selector import Selector

RED = picture_of("red", 1).resize((32, 32))


def tokens(*sentences):
    return [(*VOCABULARY.encode(sentence), EOS) for sentence in sentences]


def test_ngrams_tell_the_new_from_the_heard():
    ngrams = NgramFilter(len(VOCABULARY))
    ngrams.is_topic.copy_(torch.tensor([bool(key) for key in VOCABULARY.content_keys]))
    ngrams.learn(TextBatch.of([tokens("the dog runs here", "the cat sits")]))
    heard, mixed = ngrams.unseen(
        TextBatch.of([tokens("the cat sits", "the cat runs here")])
    ).tolist()
    assert (heard, mixed) == ([0, 0, 0], [1, 2, 2])


PEOPLE = Vocabulary.build(
    WordCounts(["a the and man woman he she dog sky is runs blue red sits"]), 50, 1
)


def chosen(rows, least=0.5, words=50):
    """From (sentence, place, confidence), with the discourse of a few paragraphs."""
    discourse = DiscourseStats(len(PEOPLE))
    texts = ["A man runs. He sits. The sky is blue.", "A woman runs. She sits. The woman is red."]
    texts += ["A dog runs. The dog is red. The sky is red."]
    discourse.learn([list(map(np.array, PEOPLE.encode_paragraph(t))) for t in texts * 20], PEOPLE)
    candidates = [Candidate(text, place, 1, confidence) for text, place, confidence in rows]
    selector = Selector(PEOPLE, discourse, np.isin(PEOPLE.tokens, ["red", "blue"]))
    found = Verified(candidates, np.eye(len(rows)), np.zeros(len(PEOPLE)))
    return [c.text for c in selector.choose(found, Length(words, "words"), least, bool(least))]


def test_a_paragraph_names_only_what_it_has_introduced():
    rows = [("a man runs", 0, 0.8), ("a woman runs", 0, 0.7), ("she sits", 1, 0.9)]
    rows += [("the dog is red", 2, 0.9), ("the sky is blue", 3, 0.7), ("he sits", 1, 0.6)]
    assert chosen(rows) == ["a man runs", "he sits", "the sky is blue"]
    with_dog = chosen([*rows, ("a dog is", 4, 0.9)])
    assert with_dog[-2:] == ["a dog is", "the dog is red"]


def test_a_paragraph_does_not_contradict_itself_or_pad():
    rows = [("a dog runs", 0, 0.9), ("the dog is red", 1, 0.9), ("the dog is blue", 1, 0.88)]
    rows += [("the sky is blue", 5, 0.9), ("the sky is red", 5, 0.88), ("a man sits", 3, 0.4)]
    assert chosen(rows) == ["a dog runs", "the dog is red", "the sky is blue"]
    assert len(chosen(rows, least=0)) == 6
    rows = [
        ("a red and blue dog runs", 0, 0.9),
        ("the dog is blue", 1, 0.9),
        ("a dog runs", 2, 0.9),
    ]
    assert chosen(rows) == ["a red and blue dog runs"]


@pytest.fixture(scope="module", params=["grounded, with verdicts", "plain"])
def verified(request, tmp_path_factory, pictures, tiny, verifying):
    plain = {"network.grounded": False, "verifier.verdicts": "", "match": 0}
    settings = tiny | verifying | (plain if request.param == "plain" else {})
    folder = tmp_path_factory.mktemp("verified")
    return parascribe.load(parascribe.train(pictures, folder, epochs=5, settings=settings).folder)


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


def test_a_grounded_writer_steps_as_it_was_taught(verified):
    captioner = verified.captioner
    regions = Regions.stack([captioner.space.of_pictures(verified.encoder.encode([RED]))])
    text = TextBatch.of([captioner.tokenizer.encode_paragraph("The picture is red.")])
    state = captioner.network.next_sentence(captioner.network.start(regions), None)[1]
    for token, expected in zip(text.inputs, captioner.network(regions, text).logits, strict=True):
        logits, state = captioner.network.step(state, token[None])
        assert torch.allclose(logits[0], expected, atol=1e-4)


def test_it_can_be_fine_tuned_on_new_words(verified, tmp_path):
    for number in range(4):
        picture_of("red", number).save(tmp_path / f"{number}.png")
        (tmp_path / f"{number}.txt").write_text("A crimson wall.")
    run = parascribe.train(tmp_path, tmp_path / ".run", start_from=verified.folder, epochs=6)
    assert parascribe.load(run.folder).describe(RED).paragraph == "A crimson wall."


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("image,text\nred0.png,Red.", "columns image, text and verdict"),
        ("image,text,verdict\nred0.png,Red.,maybe", "line 2: the verdict must be"),
        ("image,text,verdict\nother.png,Red.,true", "about validation pictures"),
    ],
)
def test_unusable_verdicts_are_refused(pictures, tiny, verifying, tmp_path, table, cause):
    (file := tmp_path / "verdicts.csv").write_text(table)
    settings = tiny | verifying | {"verifier.verdicts": str(file)}
    with pytest.raises(parascribe.ParascribeError, match=f"verdicts.csv.*{cause}"):
        parascribe.train(pictures, tmp_path / "run", settings=settings)
    assert not (tmp_path / "run/checkpoints").exists()


def test_search_pulls_a_paragraphs_codes_towards_its_own_picture():
    codes, sentences, dist = (
        torch.eye(3)[[0, 0, 1, 2]],
        Groups(torch.tensor([2, 1, 1])),
        Distributed("cpu"),
    )
    pictures = torch.eye(3)[:, None]
    assert mismatch(dist, codes, sentences, pictures) < 1e-6
    assert mismatch(dist, codes, sentences, pictures.roll(1, 0)) > 10
