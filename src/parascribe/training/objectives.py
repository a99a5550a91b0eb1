"""What each stage of training minimises."""

from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.core.distributed import Distributed
from parascribe.models.batch import Groups, TextBatch
from parascribe.models.interface import ModelOutput
from parascribe.models.length import LengthModel
from parascribe.models.meg import MEG
from parascribe.training.corpus import Batch

Figures = dict[str, Tensor]  # "loss", and anything worth logging: each our part of a mean
SHARPNESS = 40.0  # of the scores in `mismatch`


class Objective(nn.Module):
    """A checkpoint holds all of this module; `network` is the part that the model keeps."""

    starts_trained: ClassVar[bool] = False  # the network as it begins competes for best
    uses_dropout: ClassVar[bool] = True

    def __init__(self, network: nn.Module, dist: Distributed) -> None:
        super().__init__()
        self.network, self.dist = network, dist

    def forward(self, batch: Batch) -> Figures:
        raise NotImplementedError

    def validate(self, batch: Batch) -> Tensor:
        """Our part of the batch's validation loss."""
        return self(batch)["loss"]

    def begin(self) -> None:
        """Set the first weights. A stage that resumes does not call it."""

    def own_optimizers(self) -> dict[str, torch.optim.Optimizer]:
        """Any that `forward` steps by itself, so that checkpoints can hold them."""
        return {}


class CrossEntropy(Objective):
    """Teacher forcing. The PaG paper averages within each sentence first; ParaCNN's does not."""

    def __init__(self, network: nn.Module, dist: Distributed, by_sentence: bool) -> None:
        super().__init__(network, dist)
        self.by_sentence = by_sentence

    def forward(self, batch: Batch) -> Figures:
        return {"loss": self.validate(batch)}

    def validate(self, batch: Batch) -> Tensor:
        return self.entropy(self.network(batch.regions, batch.text), batch.text)

    def entropy(self, output: ModelOutput, text: TextBatch) -> Tensor:
        sizes = text.words.sizes if self.by_sentence else torch.ones_like(text.words.sizes)
        total = output.nll(text.targets, text.words.spread(1 / sizes))
        return self.dist.mean(total, len(sizes if self.by_sentence else text.targets))


def mismatch(dist: Distributed, codes: Tensor, sentences: Groups, pictures: Tensor) -> Tensor:
    """Our addition to the PaG paper. Reconstruction alone groups MEG's codes by a sentence's form,
    so each paragraph must also pick its own picture out of the batch, by the score that search
    uses. `codes` (S, Z) are the paragraphs', and `pictures` (B, M, Z) their pictures' own."""
    with torch.autocast(codes.device.type, enabled=False):
        cosines = F.normalize(pictures.float(), dim=-1) @ F.normalize(codes.float()).T  # (B, M, S)
        scores = SHARPNESS * sentences.mean(cosines.amax(1).T)
        return dist.mean(-scores.log_softmax(1).diagonal())


class MatchedAutoencoding(CrossEntropy):
    """MEG's loss, with a term that makes each code tell which picture it is about."""

    network: MEG

    def __init__(self, network: MEG, dist: Distributed, features: int, match: float) -> None:
        super().__init__(network, dist, by_sentence=True)
        self.match = match
        self.picture = nn.Linear(features, network.code.out_features).to(dist.device)

    def forward(self, batch: Batch) -> Figures:
        meg, text, regions = self.network, batch.text, batch.regions
        read = text.sentences.pad(meg.read_sentences(text))
        first = meg.sentence_rnn.start(regions)[0]
        own = text.sentences.unpad(meg.codes(first, read))
        entropy = self.entropy(meg.decoder(regions, own, text), text)
        # Read beside another picture, or a code could match its own by copying it.
        blind = text.sentences.unpad(meg.codes(first.roll(1, 0), read))
        lost = mismatch(self.dist, blind, text.sentences, self.picture(regions.mean())[:, None])
        return {"loss": entropy + self.match * lost, "cross_entropy": entropy, "mismatch": lost}


class CodeDistance(CrossEntropy):
    """PaG's loss: alpha times cross-entropy, and the rest on the distance to MEG's codes."""

    def __init__(
        self, network: nn.Module, dist: Distributed, meg: MEG, alpha: float, match: float = 0
    ) -> None:
        super().__init__(network, dist, by_sentence=True)
        self.target_codes = meg.encode  # MEG stays out of this module
        self.alpha, self.match = alpha, match

    def forward(self, batch: Batch) -> Figures:
        with torch.no_grad():
            targets = self.target_codes(batch.regions, batch.text)
        output, sentences = self.network(batch.regions, batch.text), batch.text.sentences
        entropy = self.entropy(output, batch.text)
        distance = self.dist.mean((output.codes.float() - targets.float()).square())
        loss = self.alpha * entropy + (1 - self.alpha) * distance
        if self.match:
            predicted = sentences.pad(output.codes)
            loss += self.match * mismatch(self.dist, targets, sentences, predicted)
        return {"loss": loss, "cross_entropy": entropy, "code_distance": distance}


class LengthError(Objective):
    """L1, in words or sentences. Validation uses the mean, as describing does."""

    starts_trained = True  # it starts as the best constant
    network: LengthModel

    def forward(self, batch: Batch) -> Figures:
        noise = [np.random.default_rng(seed).normal() for seed in batch.seeds]
        return {"loss": self._error(batch, torch.tensor(noise, device=self.dist.device))}

    def validate(self, batch: Batch) -> Tensor:
        return self._error(batch, None)

    def _error(self, batch: Batch, noise: Tensor | None) -> Tensor:
        truth = [example.length(self.network.unit) for example in batch.examples]
        predicted = self.network(batch.regions, noise)
        return self.dist.mean((predicted - predicted.new_tensor(truth)).abs())
