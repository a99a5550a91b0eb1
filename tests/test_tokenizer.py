"""A subword tokeniser fits the one trainer and the one decoding loop."""

import math

import pytest
import torch
from toys import some_regions

from parascribe.core.distributed import Distributed
from parascribe.data.tokenizer import EOS, FIRST_WORD, PAD, Tokenizer
from parascribe.generation.drafting import draft
from parascribe.generation.options import DecodingOptions
from parascribe.generation.paragraphs import Decoder, Length
from parascribe.generation.rules import RULED_OUT, CleanEnding, TrigramPenalty, Written
from parascribe.models.batch import TextBatch
from parascribe.models.pag import PaG
from parascribe.models.settings import NetworkSettings, Shape
from parascribe.training.corpus import Batch
from parascribe.training.objectives import CrossEntropy


class Syllables(Tokenizer):
    pieces = ["", "", "", "", *" The| the| A| gi|raf|fe|raffe|s| ze|bra| walk| eat|.".split("|")]

    def encode(self, sentence):
        ids, rest = [], f" {sentence}"
        while rest:  # the first piece that fits, so "raffe" is a spelling that it never gives
            known = range(FIRST_WORD, len(self.pieces))
            ids.append(next((i for i in known if rest.startswith(self.pieces[i])), 3))
            rest = rest[len(self.pieces[ids[-1]]) or 1 :]
        return ids

    def decode(self, ids, after=""):
        return (after + "".join(self.pieces[i] for i in ids)).strip()


SYLLABLES = Syllables()
TEXTS = ["The giraffe walks. A zebra eats.", "The zebra walks. A giraffe eats the zebras."]
REGIONS = some_regions((3, 4))


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    settings = NetworkSettings(width=24, embedding=12, dropout=0)
    model = PaG(settings, Shape(features=6, vocabulary=len(SYLLABLES)))
    objective = CrossEntropy(model, Distributed("cpu", "fp32"), by_sentence=True)
    batch = Batch([], REGIONS, TextBatch.of(list(map(SYLLABLES.encode_paragraph, TEXTS))), [])
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(80):
        optimizer.zero_grad()
        objective(batch)["loss"].backward()
        optimizer.step()
    return model.eval()


def written(network, length=(2, "sentences"), **options):
    decoder = Decoder(network, SYLLABLES, DecodingOptions(max_sentence_tokens=14, **options))
    paragraphs = decoder.write(REGIONS, [Length(*length)] * 2, [0, 1])
    return [" ".join(decoder.text(s, not n) for n, s in enumerate(p)) for p in paragraphs]


@pytest.mark.parametrize("method", ["greedy", "beam"])
def test_it_writes_what_it_was_taught_and_counts_words_not_pieces(network, method):
    assert written(network, (4, "words"), method=method) == TEXTS


def test_an_opening_may_stop_inside_a_word(network):
    assert written(network, opening="The gi")[0] == TEXTS[0]


def test_a_forbidden_word_of_several_pieces_is_never_written(network):
    assert all(text and "zebra" not in text for text in written(network, forbid=["Zebra"]))
    options = DecodingOptions(method="sample", temperature=4, drafts=64, forbid=["giraffe"])
    drafts = draft(Decoder(network, SYLLABLES, options), REGIONS, [0, 1], 2)
    texts = [candidate.text for own in drafts for candidate in own]
    assert any(" gi" in text for text in texts) and not any(map(options.forbids, texts))


def scores_after(rule, earlier, current):
    scores, rows = torch.zeros(1, len(SYLLABLES)), [[[*SYLLABLES.encode(earlier), EOS, PAD]]]
    rule(scores, Written(None, torch.tensor(rows), torch.tensor([SYLLABLES.encode(current)])))
    return {SYLLABLES.pieces[i]: scores[0, i].item() for i in scores[0].nonzero()[:, 0]}


def test_trigrams_are_of_words():
    rule, earlier = TrigramPenalty(1, SYLLABLES, "cpu"), "The giraffe walks."
    assert scores_after(rule, earlier, "The giraffe") == {" walk": pytest.approx(-math.log(2))}
    assert (
        scores_after(rule, earlier, "A giraffe") == scores_after(rule, earlier, "The giraf") == {}
    )


def test_a_full_stop_cannot_follow_a_dangling_word():
    rule = CleanEnding(SYLLABLES, "cpu")
    assert scores_after(rule, "A zebra.", "A zebra eats the") == {"": RULED_OUT, ".": RULED_OUT}
