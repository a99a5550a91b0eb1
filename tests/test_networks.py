"""The networks, and the mistakes that a paragraph model is prone to."""

import pytest
import torch
import torch.nn.functional as F
from toys import VARIANTS, network, some_paragraphs, some_regions, some_text

from parascribe.data.tokenizer import BOS
from parascribe.models.batch import Groups, Regions, TextBatch
from parascribe.models.critic import Critic
from parascribe.models.layers import Dropout
from parascribe.models.lstm import LSTM
from parascribe.models.output import Output


def close(ours, theirs, tolerance=1e-5):
    return torch.allclose(ours, theirs, atol=tolerance)


def changed(paragraphs, sentence, word):
    paragraphs[0][sentence][word] = 4 if paragraphs[0][sentence][word] != 4 else 5
    return TextBatch.of(paragraphs)


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_word_sees_its_future(variant):
    model, regions = network(variant), some_regions()
    before, after = (
        model(regions, t).logits for t in (some_text(), changed(some_paragraphs(), 0, 2))
    )
    assert close(before[:3], after[:3]) and not close(before[3], after[3])


@pytest.mark.parametrize("variant", ["paracnn", "attention", "transformer"])
def test_context_is_the_previous_sentence_alone(variant):
    model, regions = network(variant), some_regions()
    before, after = (
        model(regions, t).codes for t in (some_text(), changed(some_paragraphs(), 1, 1))
    )
    assert close(before[:2], after[:2]) and not close(before[2], after[2])
    assert close(before[3:], after[3:])  # the other paragraphs


@pytest.mark.parametrize("variant", [*VARIANTS, "meg"])
def test_batch_and_padding_change_neither_loss_nor_gradient(variant):
    model, regions, paragraphs = network(variant), some_regions(), some_paragraphs()

    def loss_and_gradient(batches):
        loss = sum(model(r, t).nll(t.targets, torch.ones(len(t.targets))) for r, t in batches)
        return loss, torch.cat([g.flatten() for g in torch.autograd.grad(loss, model.parameters())])

    alone = [
        (Regions(values[mask][None], mask[mask][None]), TextBatch.of([paragraph]))
        for values, mask, paragraph in zip(regions.values, regions.mask, paragraphs, strict=True)
    ]
    regions.values[~regions.mask] = 50 * torch.randn(6)
    together = [
        (regions[torch.tensor([2, 0, 1])], TextBatch.of([paragraphs[i] for i in (2, 0, 1)]))
    ]
    for ours, theirs in zip(loss_and_gradient(alone), loss_and_gradient(together), strict=True):
        assert close(ours, theirs, 1e-4)


@pytest.mark.parametrize("variant", VARIANTS)
@torch.no_grad()
def test_cached_steps_equal_teacher_forcing(variant):
    """Past the 21 words and 17 topics that a convolution sees."""
    model, regions = network(variant), some_regions((4,))
    (sentences,) = some_paragraphs([(30, *[2] * 19, 25)])
    paragraph, previous, stepped = model.start(regions), None, []
    for sentence in sentences:
        paragraph, state = model.next_sentence(paragraph, previous)
        for token in [BOS, *sentence[:-1]]:
            logits, state = model.step(state, torch.tensor([token]))
            stepped.append(logits)
        previous = TextBatch.of([[sentence]])
    assert close(torch.cat(stepped), model(regions, TextBatch.of([sentences])).logits)


def test_twins_pair_each_word_with_itself():
    text, paragraphs = some_text(), some_paragraphs()
    backward, partners = text.reversed()
    expected = TextBatch.of([[[*s[-2::-1], s[-1]] for s in p[::-1]] for p in paragraphs])
    assert torch.equal(backward.targets, expected.targets)
    assert torch.equal(backward.words.sizes, expected.words.sizes)
    assert torch.equal(backward.targets[partners], text.targets)
    assert torch.equal(backward.reversed()[0].targets, text.targets)


def test_critic_is_a_bidirectional_gru_on_each_paragraph_alone():
    torch.manual_seed(0)
    critic, rows, sizes = Critic(4, 3), torch.randn(9, 4), [2, 4, 3]
    gru = torch.nn.GRU(4, 3, bidirectional=True)
    with torch.no_grad():
        critic.recurrent.normal_()
        for side, suffix in enumerate(["l0", "l0_reverse"]):
            getattr(gru, f"weight_ih_{suffix}").copy_(critic.input.weight.chunk(2)[side])
            getattr(gru, f"bias_ih_{suffix}").copy_(critic.input.bias.chunk(2)[side])
            getattr(gru, f"weight_hh_{suffix}").copy_(critic.recurrent[side].T)
            getattr(gru, f"bias_hh_{suffix}").zero_()
    expected = torch.cat([critic.score(gru(part)[1].flatten()) for part in rows.split(sizes)])
    assert close(critic(rows, Groups(torch.tensor(sizes))), expected)


def test_lstm_matches_pytorchs_with_its_gradients():
    torch.manual_seed(0)
    ours, sizes = LSTM(3, 4, fixed=2), [2, 5, 1, 5]
    rows, first, fixed = (torch.randn(*s, requires_grad=True) for s in [(13, 3), (4, 4), (4, 2)])

    def theirs(weight):  # their gate order; our fourth gate is tanh(x / 2)
        admit, keep, show, new = weight.chunk(4)
        return torch.cat([admit, keep, new / 2, show])

    weights = {
        "weight_ih_l0": theirs(torch.cat([ours.input.weight, ours.fixed.weight], 1)),
        "weight_hh_l0": theirs(ours.recurrent.weight),
        "bias_ih_l0": theirs(ours.input.bias),
        "bias_hh_l0": torch.zeros(16),
    }
    no_cell = torch.zeros(1, 4)
    expected = torch.cat([
        torch.func.functional_call(
            torch.nn.LSTM(5, 4), weights,
            (torch.cat([part, fixed[i].expand(len(part), 2)], 1), (first[i, None], no_cell)),
        )[0]
        for i, part in enumerate(rows.split(sizes))
    ])  # fmt: skip
    states = ours(rows, Groups(torch.tensor(sizes)), first, fixed)
    inputs, push = [rows, first, fixed, *ours.parameters()], torch.randn(13, 4)
    assert close(states, expected)
    assert all(map(close, *(torch.autograd.grad(s, inputs, push) for s in (states, expected))))


def test_blockwise_cross_entropy_matches_pytorchs():
    torch.manual_seed(0)
    output, features = Output(5, 9), torch.randn(601, 5, requires_grad=True)
    targets, weights = torch.randint(2, 9, (601,)), torch.randn(601)
    losses = (
        output.nll(features, targets, weights, never=[0, 1]),
        F.cross_entropy(output(features)[:, 2:], targets - 2, reduction="none") @ weights,
    )
    assert close(*losses, 1e-3)
    gradients = (torch.autograd.grad(loss / 7, [features, *output.parameters()]) for loss in losses)
    assert all(map(close, *gradients))


def test_dropout_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.25)(torch.ones(1000, 101))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
