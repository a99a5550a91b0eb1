"""SCST and twin training, where a wrong sign or a leaking gradient would pass unnoticed."""

import numpy as np
import pytest
import torch
from toys import TINY, VOCABULARY

from parascribe.core.distributed import Distributed
from parascribe.data.tokenizer import EOS
from parascribe.data.vocabulary import Vocabulary, WordCounts
from parascribe.models.batch import TextBatch
from parascribe.training.corpus import Corpus
from parascribe.training.recipes import load_recipe
from parascribe.training.reward import Reward
from parascribe.training.settings import ScstStage
from parascribe.training.sources import Sample
from parascribe.training.stages import Stages


@pytest.fixture
def prepare(features):
    def prepare(recipe, stage, **changes):
        data = {
            "data.path": features / "paragraphs_v1.json",
            "data.features": features / "features",
        }
        dist = Distributed("cpu", "fp32")
        corpus = Corpus(load_recipe(recipe, TINY | data | changes), dist)
        return Stages(corpus, dist).job(stage).objective.eval(), corpus.batch(
            corpus.train[:2], 0, dist.device
        )

    return prepare


def test_pags_loss_is_its_papers_equation_16(prepare):
    """alpha L_XE + (1 - alpha) L_D, worked out one paragraph and one sentence at a time."""
    objective, batch = prepare("pag-meg", "writer", **{"writer.alpha": 0.3})
    meg, entropies, distances = objective.target_codes.__self__, [], []
    for row, example in enumerate(batch.examples):
        regions, text = batch.regions[torch.tensor([row])], TextBatch.of([example.sentences])
        logs = objective.network(regions, text).logits.log_softmax(1)
        logs = logs[range(len(logs)), text.targets].split(text.words.sizes.tolist())
        entropies += [-sentence.mean() for sentence in logs]
        predicted = objective.network.codes(regions, len(logs))[0]
        distances += list((predicted - meg.encode(regions, text)).square().mean(1))
    loss = objective(batch)["loss"]
    expected = 0.3 * torch.stack(entropies).mean() + 0.7 * torch.stack(distances).mean()
    assert torch.isclose(loss, expected, rtol=1e-5)
    loss.backward()
    assert gradient_size(meg) == 0 < gradient_size(objective.network.code)


def gradient_size(module):
    return sum(float(p.grad.abs().sum()) for p in module.parameters() if p.grad is not None)


@pytest.mark.parametrize("recipe", ["pag-meg-scst", "paracnn-scst"])
def test_a_sample_that_beats_greedy_becomes_likelier(prepare, recipe):
    objective, batch = prepare(recipe, "scst")
    drawn = []

    def reward(paragraphs, *_):  # the samples are scored first
        drawn.append(paragraphs)
        return np.full(len(paragraphs), 1.0 if len(drawn) == 1 else 0.5)

    def nll():
        text = TextBatch.of(drawn[0])
        return objective.network(batch.regions, text).nll(
            text.targets, torch.ones(len(text.targets))
        )

    objective.reward = reward
    objective(batch)["loss"].backward()
    before = nll()
    torch.optim.SGD(objective.parameters(), 0.01).step()
    assert nll() < before


@pytest.mark.parametrize("changes", [{}, {"baseline": "mean", "samples": 3, "sampling_penalty": 2}])
def test_equal_rewards_give_no_gradient(prepare, changes):
    objective, batch = prepare("pag-meg-scst", "scst", **changes)
    objective.reward = lambda paragraphs, *_: np.full(len(paragraphs), 0.25)
    objective(batch)["loss"].backward()
    assert gradient_size(objective) == 0


def test_the_end_of_a_sentence_counts_and_nothing_after_it(prepare):
    objective, batch = prepare("pag-meg-scst", "scst", **{"scst.temperature": 0.5})
    paragraphs = [[(5, 6, EOS)], [(7, 8, 9, 5, 6, EOS)]]
    logits = objective.network(batch.regions, TextBatch.of(paragraphs)).logits[:3] / 0.5
    logits[:, [0, 1, 3]] = -torch.inf
    expected = -logits.log_softmax(-1)[[0, 1, 2], [5, 6, EOS]].sum() / 9
    assert torch.isclose(
        objective.policy_loss(batch.regions, paragraphs, np.array([1.0, 0.0])), expected
    )


def sample(text, split="train"):
    return Sample(text, (text,), (), "data", split)


def written(text):
    return [(*VOCABULARY.encode(sentence), EOS) for sentence in text.split(".")]


def test_reward_ignores_the_batch_and_held_out_text():
    training = [sample("The dog runs here."), sample("The cat sits."), sample("Dogs bark.")]
    ours, weights = written("the dog runs"), {"CIDEr": 1.0}
    alone = Reward(weights, training, VOCABULARY)([ours], training[:1])[0]
    mixed = Reward(weights, [*training, sample("A dog runs.", "val")], VOCABULARY)
    assert 0 < alone == mixed([written("cat sits"), ours], training[1::-1])[1]


def test_reward_uses_whole_references_and_plain_text():
    samples = [sample("The dog runs here."), sample("The dog runs here beyond words")]
    rewards = Reward({"ROUGE_L": 1.0}, samples, VOCABULARY)(
        [written("the dog runs here")] * 2, samples
    )
    assert rewards[0] == pytest.approx(1) and rewards[1] < 0.8


def test_cutting_a_sentence_short_does_not_pay():
    samples = [sample("The dog runs here. The cat sits."), sample("Other words.")]
    cut, whole = written("the dog runs here the. dogs"), written("the dog runs here. the dogs")
    rewards = Reward(ScstStage().reward, samples, VOCABULARY)(
        [cut, whole, [cut[0][:4]]], [samples[0]] * 3
    )
    assert rewards[1] > max(rewards[0], rewards[2]) + 0.1


@pytest.mark.parametrize("weights", [ScstStage().reward, {"Bleu_4": 1, "CIDEr": 1, "cut": -0.01}])
def test_a_fragment_earns_less_than_its_whole_sentence_at_any_length(weights):
    before = [f"Thing{n} lies near place{n}." for n in range(11)]
    samples = [sample(" ".join([*before[:n], "A man walks with a dog."])) for n in range(12)]
    words = Vocabulary.build(WordCounts([samples[-1].id, "Yes, it is."]), 99, 1)
    reward = Reward(weights, [*samples, sample("Other words.")], words)
    for n, own in enumerate(samples):
        endings = ["", " with a", " with", " with a ,"]
        texts = [" ".join([*before[:n], f"A man walks{ending}."]) for ending in endings]
        paragraphs = list(map(words.encode_paragraph, texts))
        unended = [*paragraphs[1][:-1], paragraphs[1][-1][:-1]]
        whole, *fragments = reward([*paragraphs, unended], [own] * 5)
        assert max(fragments) < whole


def test_the_reward_can_count_echoes_and_repeats():
    samples, text = [sample("The dog runs.")], written("the dog runs. the dog runs dogs")
    rewards = [
        Reward({name: 1}, samples, VOCABULARY)([text], samples) for name in ("echo", "repeats")
    ]
    assert rewards == [pytest.approx([1 / 2]), pytest.approx([1 / 5])]


def test_twin_terms_reach_the_forward_network_alone(prepare):
    twin, batch = prepare("paracnn-twin", "writer")
    before = {name: value.clone() for name, value in twin.state_dict().items()}
    figures = twin(batch)
    moved = {
        name.split(".")[0]
        for name, value in twin.state_dict().items()
        if not torch.equal(value, before[name])
    }
    assert moved == {"critic"} and gradient_size(twin.network) == 0
    assert max(p.abs().max() for p in twin.critic.parameters()) <= 0.01
    for term in ("twin_l2", "twin_adversarial"):
        twin.zero_grad()
        twin(batch)[term].backward()
        assert gradient_size(twin.network) > 0 and gradient_size(twin.backward) == 0
    assert figures["critic_gap"] > 0
