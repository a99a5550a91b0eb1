"""Fitting the retrieval adapter to the training set's sentences and pictures."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.models.retrieval_adapter import TOPICS, RetrievalAdapter
from parascribe.training.corpus import spread
from parascribe.training.k_means import k_means
from parascribe.training.sources import Sample
from parascribe.training.text_to_regions import FEWEST_PAIRS, pairs_among
from parascribe.vision.imported import FeatureFile

MOST_SENTENCES = 15_000
SHRINKAGE = 0.3


def fit_adapter(adapter: RetrievalAdapter, samples: Sequence[Sample]) -> None:
    files = [file for sample in samples for file in sample.sentence_files]
    adapter.topics.copy_(k_means(_unit(spread(files, MOST_SENTENCES))[:, 0], TOPICS))
    pairs = pairs_among(samples)
    if len(pairs) < FEWEST_PAIRS:
        return
    pictures = adapter.blended(_unit(pair.files[0] for pair in pairs))
    sentences = _unit(file for pair in pairs for file in pair.sentence_files[:5])[:, 0]
    owners = torch.tensor([i for i, pair in enumerate(pairs) for _ in pair.sentence_files[:5]])
    shift = torch.zeros(adapter.shift.shape, requires_grad=True)
    optimizer = torch.optim.SGD([shift], lr=0.02, momentum=0.9)
    with torch.enable_grad():
        for _ in range(60):  # each sentence should pick its own picture out of them all
            logits = 100 * sentences @ adapter.shifted(pictures, shift).T
            optimizer.zero_grad()
            (F.cross_entropy(logits, owners) + SHRINKAGE * shift.square().sum()).backward()
            optimizer.step()
    adapter.shift.copy_(shift.detach())


def _unit(files: Iterable[FeatureFile]) -> Tensor:
    return F.normalize(torch.from_numpy(np.stack([file.load() for file in files])), dim=-1)
