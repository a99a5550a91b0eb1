"""The networks, and the mistakes that a paragraph model is prone to."""

import pytest
import torch
from toys import VARIANTS, network, some_paragraphs, some_regions, some_text

from parascribe.data.tokenizer import BOS
from parascribe.models.batch import Groups, Regions, TextBatch
from parascribe.models.critic import Critic
from parascribe.models.lstm import LSTM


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


def test_the_critic_scores_each_paragraph_alone():
    critic, rows, sizes = Critic(4, 3), torch.randn(9, 4), [2, 4, 3]
    expected = torch.cat([critic.score(critic.gru(p)[1].flatten()) for p in rows.split(sizes)])
    assert close(critic(rows, Groups(torch.tensor(sizes))), expected)


def test_the_lstms_steps_have_the_states_and_gradients_of_torchs():
    torch.manual_seed(0)
    lstm, sizes, stepped = LSTM(3, 4, fixed=2), [2, 5, 1, 5], []
    rows, first, fixed = (torch.randn(*s, requires_grad=True) for s in [(13, 3), (4, 4), (4, 2)])
    for part, hidden, constant in zip(rows.split(sizes), first, fixed, strict=True):
        cell = torch.zeros(4)
        for row in part:
            hidden, cell = lstm.advance(lstm.input(row) + lstm.fixed(constant), hidden, cell)
            stepped.append(hidden)
    both = lstm(rows, Groups(torch.tensor(sizes)), first, fixed), torch.stack(stepped)
    inputs, push = [rows, first, fixed, *lstm.parameters()], torch.randn(13, 4)
    assert close(*both)
    assert all(map(close, *(torch.autograd.grad(states, inputs, push) for states in both)))
