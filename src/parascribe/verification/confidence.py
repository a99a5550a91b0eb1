"""How far to believe a drawn sentence, learnt from verdicts on sentences like it."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.models.batch import TextBatch
from parascribe.verification.colours import PATCH_FEATURES

WORD_FEATURES, SENTENCE_FEATURES = 6, 9
WORD_WIDTH, WIDTH, RISKS, WINDOW = 4, 64, 4, 3


@dataclass
class ConfidenceFeatures:
    """What the network and the verifier know about some sentences. Each is of about unit size."""

    text: TextBatch
    words: Tensor  # (T, WORD_FEATURES), and with a colour binder PATCH_FEATURES more
    sentences: Tensor  # (S, SENTENCE_FEATURES)


class ConfidenceModel(nn.Module):
    """One wrong word makes a sentence false, so each word adds a risk and none takes any away."""

    def __init__(self, vocabulary: int, has_binder: bool = False) -> None:
        super().__init__()
        features = WORD_FEATURES + PATCH_FEATURES * has_binder
        self.embedding = nn.Embedding(vocabulary, WORD_WIDTH)
        self.dropout = nn.Dropout(0.7)
        self.risks = _two_layers(WINDOW * (WORD_WIDTH + features), RISKS)
        self.verdict = _two_layers(SENTENCE_FEATURES + RISKS, 1)
        nn.init.zeros_(self.embedding.weight)  # a word without verdicts is judged by its features

    def forward(self, features: ConfidenceFeatures) -> Tensor:
        """(S,) the log-odds that each sentence is true."""
        text = features.text
        words = torch.cat([self.dropout(self.embedding(text.targets)), features.words], 1)
        risks = self.risks(text.words.windows(words, WINDOW))[: len(words)]
        totals = text.words.sum(F.softplus(risks - 2))
        return self.verdict(torch.cat([features.sentences, totals], 1))[:, 0] - totals[:, 0]


def _two_layers(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, WIDTH), nn.GELU(), nn.Linear(WIDTH, outputs))
