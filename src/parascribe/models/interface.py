"""What every paragraph model offers, so that training and decoding are each written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.models.batch import Regions, TextBatch

# Every value in a state is a tensor, or is indexed like one, with a row for each hypothesis, so
# that a decoder can drop and reorder rows.
State = dict[str, Any]


def select(state: State, rows: Tensor) -> State:
    return {name: value.index_select(0, rows) for name, value in state.items()}


@dataclass
class ModelOutput:
    head: Callable[[Tensor], Tensor]  # from features to logits
    features: Tensor  # (T, H) just before the output layer
    codes: Tensor  # (S, Z) what each sentence was written from
    steering: Tensor | None = None  # (T, C) added to the logits

    @property
    def logits(self) -> Tensor:
        """(T, C)"""
        logits = self.head(self.features)
        return logits if self.steering is None else logits + self.steering

    def log_probabilities(self, targets: Tensor) -> Tensor:
        return -F.cross_entropy(self.logits.float(), targets, reduction="none")

    def nll(
        self, targets: Tensor, weights: Tensor, never: Sequence[int] = (), temperature: float = 1
    ) -> Tensor:
        """The sum over tokens of weight times -log p(target). Ids in `never` are impossible."""
        logits = self.logits.float()
        if never or temperature != 1:
            logits = logits.index_fill(1, targets.new_tensor(never), -torch.inf) / temperature
        return (weights * F.cross_entropy(logits, targets, reduction="none")).sum()


class ParagraphModel(nn.Module, ABC):
    ends_paragraphs: ClassVar[bool] = False  # with <eos> in place of a sentence

    def prefixed(self, regions: Regions) -> Regions:
        """The regions with any frozen work on them done, for a caller that will use them often."""
        return regions

    @abstractmethod
    def forward(self, regions: Regions, text: TextBatch) -> ModelOutput:
        """Predict every token of `text` from the true tokens before it."""

    @abstractmethod
    def start(self, regions: Regions) -> State:
        """The paragraph's state before its first sentence."""

    @abstractmethod
    def next_sentence(self, paragraph: State, previous: TextBatch | None) -> tuple[State, State]:
        """Given the sentence just written, the new paragraph state and a state for `step`."""

    @abstractmethod
    def step(self, sentence: State, tokens: Tensor) -> tuple[Tensor, State]:
        """Read one token a row; return logits (rows, C) for the next, and the new state."""
