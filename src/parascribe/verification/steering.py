"""A decoding rule that spends a picture's few drafts on sentences that might be kept."""

import torch
from torch import Tensor

from parascribe.data.english import COLOURS, HUES
from parascribe.data.tokenizer import EOS, Tokenizer
from parascribe.generation.rules import Written

REPEAT = 2.0  # off the log-probability of a word that an earlier sentence has


class Steering:
    def __init__(self, tokenizer: Tokenizer, is_grey: Tensor) -> None:
        """`is_grey` (pictures,) tells which may have no hue."""

        def among(words: frozenset[str]) -> Tensor:
            return is_grey.new_tensor([word in words for word in tokenizer.words])

        self.is_grey, self.hues = is_grey, among(HUES).nonzero()[:, 0]
        self.is_the = among(frozenset(["the"]))
        self.cost = REPEAT * (is_grey.new_tensor(tokenizer.is_content) & ~among(COLOURS))

    def __call__(self, scores: Tensor, written: Written) -> None:
        # The decoder would stop before it has said all that is safe.
        if not written.current.shape[1]:
            scores[:, EOS] = -torch.inf
        scores[self.is_grey[written.pictures].nonzero(), self.hues] = -torch.inf
        said = written.earlier.flatten(1)
        refers = self.is_the[written.current[:, -1:]].any(
            1, keepdim=True
        )  # "the car" may come again
        scores.scatter_(1, said, scores.gather(1, said) - self.cost[said] * ~refers)
