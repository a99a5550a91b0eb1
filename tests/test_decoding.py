import math

import pytest
import torch
from toys import VARIANTS, VOCABULARY, network, some_regions

from parascribe.data.tokenizer import BOS, EOS, FIRST_WORD, PAD, UNK
from parascribe.generation.options import DecodingOptions
from parascribe.generation.paragraphs import Decoder, Length
from parascribe.generation.rules import NEVER_WRITTEN, TrigramPenalty, Written
from parascribe.models.batch import TextBatch
from parascribe.models.interface import ParagraphModel

PLAIN = {"trigram_penalty": 0, "distinct_sentences": False, "clean_endings": False}
THE, DOG, DOGS, CAT, RUNS, SITS, HERE, COMMA = range(FIRST_WORD, len(VOCABULARY))


class Bigrams(ParagraphModel):
    """A stand-in whose next word depends on the last alone."""

    def __init__(self, chances):
        super().__init__()
        table = torch.full((len(VOCABULARY),) * 2, 1e-6)
        table[:, EOS] = 1e-4
        for pair, chance in chances.items():
            table[pair] = chance
        self.table = torch.nn.Parameter(table.log())

    def forward(self, regions, text):
        raise NotImplementedError

    def start(self, regions):
        return {}

    def next_sentence(self, paragraph, previous):
        return {}, {}

    def step(self, sentence, tokens):
        return self.table[tokens], {}


def texts(chances, length=(1, "sentences"), copies=1, **options):
    decoder = Decoder(Bigrams(chances), VOCABULARY, DecodingOptions(**options))
    paragraphs = decoder.write(some_regions((2,)), [Length(*length)], [0], copies)
    return [" ".join(map(VOCABULARY.decode, paragraph)) for paragraph in paragraphs]


FORK = {
    (BOS, DOG): 0.6,
    (BOS, CAT): 0.4,
    (DOG, RUNS): 0.4,
    (DOG, SITS): 0.3,
    (DOG, HERE): 0.3,
    (CAT, SITS): 1,
}


def test_beam_finds_what_greedy_misses():
    assert texts(FORK) == texts(FORK, method="beam", beams=1) == ["Dog runs."]
    assert texts(FORK, method="beam", beams=2) == ["Cat sits."]


def test_sampling_follows_the_chances_and_the_seed():
    drawn = texts(FORK, copies=2000, method="sample")
    assert drawn.count("Cat sits.") / 2000 == pytest.approx(0.4, abs=0.04)
    assert drawn == texts(FORK, copies=2000, method="sample")
    assert drawn != texts(FORK, copies=2000, method="sample", seed=1)


def test_special_tokens_and_opening_commas_are_never_written():
    chances = {(BOS, token): 1 for token in [*NEVER_WRITTEN, EOS, COMMA]} | {(BOS, CAT): 0.001}
    assert texts(chances) == ["Cat."]


def test_finishes_the_sentence_that_reaches_the_word_count():
    assert texts(FORK, (5, "words"), **PLAIN) == ["Dog runs. Dog runs. Dog runs."]


def test_no_sentence_comes_twice_yet_an_asked_length_is_met():
    assert texts(FORK, (3, "sentences")) == ["Dog runs."]
    sentences = texts(FORK, (3, "sentences"), sentences=3)[0].split(". ")
    assert len(set(sentences)) == len(sentences) == 3


def test_no_dangling_end_and_no_echo():
    chances = {(BOS, DOG): 1, (DOG, THE): 1, (THE, EOS): 0.7, (THE, DOGS): 0.2, (THE, CAT): 0.1}
    assert texts(chances, **PLAIN) == ["Dog the."]
    assert texts(chances) == ["Dog the dogs."]
    assert texts(chances, no_echo=True) == ["Dog the cat."]


def test_a_model_that_never_ends_a_sentence_still_stops():
    chances = {(BOS, DOG): 1, (DOG, THE): 1, (THE, DOG): 1}
    assert texts(chances, (50, "words"), max_sentence_tokens=4, trigram_penalty=0) == [
        "Dog the dog."
    ]


def test_trigram_penalty_counts_in_its_own_row_and_within_sentences():
    earlier = torch.tensor([
        [[THE, DOG, RUNS, EOS, PAD], [THE, DOG, RUNS, EOS, PAD], [CAT, THE, DOG, EOS, PAD]],
        [[CAT, THE, EOS, PAD, PAD], [DOG, SITS, EOS, PAD, PAD], [HERE, EOS, PAD, PAD, PAD]],
    ])  # fmt: skip
    scores, expected = torch.zeros(2, 2, len(VOCABULARY))
    TrigramPenalty(3, VOCABULARY, "cpu")(
        scores, Written(torch.arange(2), earlier, torch.tensor([[THE, DOG]] * 2))
    )
    expected[0, RUNS] = -2 * 3 * math.log(2)
    assert torch.allclose(scores, expected)


@pytest.mark.parametrize("method", ["greedy", "sample", "beam"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_paragraph_does_not_depend_on_its_batch(variant, method):
    options = DecodingOptions(method=method, max_sentence_tokens=8, clean_endings=False)
    decoder, regions = Decoder(network(variant), VOCABULARY, options), some_regions()
    lengths = [Length(9, "words"), Length(2, "sentences"), Length(25, "words")]

    def write(rows):
        return decoder.write(regions[torch.tensor(rows)], [lengths[row] for row in rows], rows)

    assert write([0, 1, 2]) == write([2, 1, 0])[::-1] == write([0]) + write([1]) + write([2])


@pytest.mark.parametrize("variant", VARIANTS)
def test_greedy_output_is_what_teacher_forcing_would_choose(variant):
    model, regions = network(variant), some_regions()
    decoder = Decoder(model, VOCABULARY, DecodingOptions(max_sentence_tokens=8, **PLAIN))
    text = TextBatch.of(decoder.write(regions, [Length(8, "sentences")] * 3, [0] * 3))
    logits = model(regions, text).logits.detach()
    logits[:, NEVER_WRITTEN] = -torch.inf
    logits[text.words.starts, EOS] = logits[text.words.starts, COMMA] = -torch.inf
    assert torch.equal(logits.argmax(-1), text.targets)


@pytest.mark.parametrize("variant", ["pag", "paracnn"])
def test_shared_samples_follow_the_models_chances(variant):
    model, regions, copies = network(variant), some_regions(), 64
    options = DecodingOptions(
        method="sample", max_sentence_tokens=5, trigram_penalty=0, clean_endings=False
    )
    decoder = Decoder(model, VOCABULARY, options)
    taken = []
    decoder.run(regions, [1, 2, 3], lambda *got: taken.append(got[2]) or [None] * 3, 1, copies)
    (paths,) = taken
    assert paths.counts.view(3, copies).sum(1).tolist() == [copies] * 3
    rows = paths.counts[:copies].nonzero()[:, 0]
    tokens, first = paths.tokens[rows], regions[torch.zeros_like(rows)]
    assert len(tokens.unique(dim=0)) == len(rows)
    text = TextBatch.of_padded(tokens)
    output = model(first, text)
    logs = paths.log_probabilities[rows][tokens != PAD]
    assert torch.allclose(logs, output.log_probabilities(text.targets), atol=1e-4)
    chances = output.logits[0].masked_fill(decoder.rules[0].not_words, -torch.inf)
    chances[UNK] = -torch.inf
    drawn = torch.bincount(tokens[:, 0], paths.counts[rows].float(), len(VOCABULARY))
    assert (drawn - copies * chances.softmax(0)).abs().max() <= 1
