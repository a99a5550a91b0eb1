"""The PaG paper's idea for a pretrained decoder: predict a sentence's MEG code before writing it.

Here MEG is only a teacher. The decoder cannot start from MEG's or be fed its codes, so neither MEG
nor the layer that predicts them is part of the finished model.
"""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.core.distributed import Distributed
from parascribe.data.tokenizer import FIRST_WORD, UNK
from parascribe.models.batch import Groups, Regions, TextBatch
from parascribe.models.meg import MEG
from parascribe.models.settings import Shape
from parascribe.training.corpus import MOST_FOR_A_MEAN, Batch, Corpus, spread
from parascribe.training.objectives import CrossEntropy, Figures
from parascribe.vision.space import RegionSpace, centred, mean_direction, shaken

STATE_SCALE = 0.25  # of the normalised state, so that the adapters' rate suits the new layer too


class SubwordAutoencoding(CrossEntropy):
    """MEG's loss, over the subwords that the training text has and centred image tokens."""

    network: MEG

    def __init__(self, corpus: Corpus, dist: Distributed) -> None:
        used = np.unique(np.concatenate([range(FIRST_WORD), *(e.tokens for e in corpus.train)]))
        shape = Shape(features=corpus.feature_width, vocabulary=len(used))
        super().__init__(MEG(corpus.recipe.network, shape).to(dist.device), dist, by_sentence=True)
        self.corpus = corpus
        self.ids = torch.full((len(corpus.tokenizer),), UNK, device=dist.device)
        self.ids[used.tolist()] = torch.arange(len(used), device=dist.device)
        some = (corpus.regions(e.sample) for e in spread(corpus.train, MOST_FOR_A_MEAN))
        self.centre = mean_direction(some, by_region=False)

    def validate(self, batch: Batch) -> Tensor:
        return super().validate(self._translated(batch))

    @torch.no_grad()
    def codes(self, batch: Batch) -> Tensor:
        """(S, Z) for the sentences that have words."""
        own = self._translated(batch)
        return self.network.encode(own.regions, own.text)

    def _translated(self, batch: Batch) -> Batch:
        noise, inputs = self.corpus.recipe.meg.noise * self.training, []
        for example, seed in zip(batch.examples, batch.seeds, strict=True):
            regions = centred(self.corpus.regions(example.sample), self.centre)
            regions = shaken(regions, noise, np.random.default_rng(seed))
            inputs.append(RegionSpace(self.centre).of_centred(regions))
        text, kept = batch.text, _has_words(batch.text)
        own = TextBatch(
            self.ids[text.targets[text.words.spread(kept)]],
            Groups(text.words.sizes[kept]),
            Groups(text.sentences.sum(kept.long())),
        )
        return replace(batch, regions=Regions.stack(inputs, self.dist.device), text=own)


class CodePrediction(CrossEntropy):
    """PaG's loss, on a code that is read from the decoder's state before each sentence."""

    def __init__(
        self, network: nn.Module, width: int, teacher: SubwordAutoencoding, alpha: float
    ) -> None:
        super().__init__(network, teacher.dist, by_sentence=False)
        self.target_codes, self.alpha = teacher.codes, alpha  # MEG stays out of this module
        self.code = nn.Linear(width, teacher.network.code.out_features).to(self.dist.device)
        nn.init.zeros_(self.code.weight)  # or its first gradients would be noise to the adapters

    def forward(self, batch: Batch) -> Figures:
        output, targets = self.network(batch.regions, batch.text), self.target_codes(batch)
        states = output.codes[_has_words(batch.text)].float()
        predicted = self.code(STATE_SCALE * F.layer_norm(states, states.shape[1:])).tanh()
        entropy = self.entropy(output, batch.text)
        distance = self.dist.mean((predicted.float() - targets.float()).square())
        loss = self.alpha * entropy + (1 - self.alpha) * distance
        return {"loss": loss, "cross_entropy": entropy, "code_distance": distance}


def _has_words(text: TextBatch) -> Tensor:
    """(S,) false for the lone <eos> that ends a paragraph."""
    return text.words.sizes > 1
