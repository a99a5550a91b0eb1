"""Codes that search can use. This is our addition to the PaG paper.

Reconstruction alone groups MEG's codes by the form of a sentence, and not by what it is about. So
each paragraph must also pick its own picture out of the batch, by the score that search uses.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.core.distributed import Distributed
from parascribe.models.batch import Groups

SHARPNESS = 40.0


def mismatch(dist: Distributed, codes: Tensor, sentences: Groups, pictures: Tensor) -> Tensor:
    """`codes` (S, Z) are the paragraphs', and `pictures` (B, M, Z) their pictures' own."""
    with torch.autocast(codes.device.type, enabled=False):
        cosines = F.normalize(pictures.float(), dim=-1) @ F.normalize(codes.float()).T  # (B, M, S)
        scores = SHARPNESS * sentences.mean(cosines.amax(1).T)
        return dist.mean(-scores.log_softmax(1).diagonal())
