"""Self-critical sequence training, for any paragraph model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from parascribe.captioners.captioner import Captioner
from parascribe.core.distributed import Distributed
from parascribe.data.tokenizer import Tokens
from parascribe.generation.options import DecodingOptions
from parascribe.generation.paragraphs import Decoder
from parascribe.generation.rules import NEVER_WRITTEN
from parascribe.models.batch import Regions, TextBatch
from parascribe.training.corpus import Batch
from parascribe.training.objectives import Figures, Objective
from parascribe.training.reward import Reward
from parascribe.training.settings import ScstStage


class SelfCritical(Objective):
    starts_trained = True
    uses_dropout = False

    def __init__(
        self, captioner: Captioner, dist: Distributed, reward: Reward, settings: ScstStage
    ) -> None:
        super().__init__(captioner.network, dist)
        self.reward, self.settings, self.lengths = reward, settings, captioner.lengths
        self.options = captioner.settings.decoding
        # The rollouts keep their faults, so that the reward can teach the network not to make them.
        plain = DecodingOptions(
            trigram_penalty=settings.sampling_penalty,
            max_sentence_tokens=self.options.max_sentence_tokens,
            distinct_sentences=False,
            clean_endings=False,
        )
        self.greedy = captioner.decoder(plain)
        sampling = plain.changed({"method": "sample", "temperature": settings.temperature})
        self.sampler = captioner.decoder(sampling)

    def forward(self, batch: Batch) -> Figures:
        copies, batch = self.settings.samples, self._prefixed(batch)
        drawn, rewards = self._roll_out(self.sampler, batch, copies)
        if self.settings.baseline == "greedy":
            baseline = self._roll_out(self.greedy, batch, 1)[1]
        else:  # each sample against the mean of the others
            baseline = (rewards.sum(1, keepdims=True) - rewards) / (copies - 1)
        rows = torch.arange(len(batch.regions), device=self.dist.device).repeat_interleave(copies)
        loss = self.policy_loss(batch.regions[rows], drawn, (rewards - baseline).flatten())
        return {"loss": loss, "reward": self.dist.mean(loss.new_tensor(rewards))}

    def validate(self, batch: Batch) -> Tensor:
        """Minus the reward of greedy decoding."""
        rewards = self._roll_out(self.greedy, self._prefixed(batch), 1)[1]
        return -self.dist.mean(torch.tensor(rewards, device=self.dist.device))

    def policy_loss(
        self, regions: Regions, paragraphs: Sequence[Sequence[Tokens]], advantages: np.ndarray
    ) -> Tensor:
        """Minus advantage times log-probability, per token; <eos> counts and nothing after it."""
        text = TextBatch.of(paragraphs, self.dist.device)
        weights = text.tokens_by_paragraph.spread(regions.values.new_tensor(advantages))
        output = self.network(regions, text)
        total = output.nll(text.targets, weights, NEVER_WRITTEN, self.settings.temperature)
        return self.dist.mean(total, len(weights))

    def _prefixed(self, batch: Batch) -> Batch:
        return replace(batch, regions=self.greedy.network.prefixed(batch.regions))

    def _roll_out(
        self, decoder: Decoder, batch: Batch, copies: int
    ) -> tuple[list[list[Tokens]], np.ndarray]:
        lengths = self.lengths(batch.regions, self.options, batch.seeds)
        paragraphs = decoder.write(batch.regions, lengths, batch.seeds, copies)
        torch.clear_autocast_cache()  # weights that were cast without gradients must not be reused
        samples = [example.sample for example in batch.examples for _ in range(copies)]
        return paragraphs, self.reward(paragraphs, samples, batch.regions).reshape(-1, copies)
