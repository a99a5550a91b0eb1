"""Which words people have written one after another, as a Bloom filter.

A small model writes "the tree is grazing" with a straight face. Nobody in its training text did.
"""

import torch
from torch import Tensor, nn

from parascribe.models.batch import Groups, TextBatch

BITS = 2**23
_PRIME = 2**31 - 1


class NgramFilter(nn.Module):
    bits: Tensor
    alike: Tensor  # (C,) the id that stands for each word: any number for any other, say
    is_topic: Tensor  # (C,) content words other than colours

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.register_buffer("bits", torch.zeros(BITS // 8, dtype=torch.uint8))
        self.register_buffer("alike", torch.arange(vocabulary))
        self.register_buffer("is_topic", torch.zeros(vocabulary, dtype=torch.bool))

    def learn(self, text: TextBatch) -> None:
        places = torch.cat([self._places(*run).flatten() for run in self._runs(text)])
        for bit in range(8):
            self.bits[places[places % 8 == bit] // 8] |= 1 << bit

    def unseen(self, text: TextBatch) -> Tensor:
        """(S, 3) how many are new of each sentence's pairs of content words, its triples of
        content words, and its triples of tokens."""
        counts = []
        for ids, groups, size in self._runs(text):
            places = self._places(ids, groups, size)
            heard = (self.bits[places // 8] >> (places % 8)) & 1
            counts.append(groups.sum(1 - heard.amin(1).float()))
        return torch.stack(counts, 1)

    def _runs(self, text: TextBatch) -> list[tuple[Tensor, Groups, int]]:
        ids, topical = self.alike[text.targets], self.is_topic[text.targets]
        topics = ids[topical], Groups(text.words.sum(topical.long()))
        return [(*topics, 2), (*topics, 3), (ids + len(self.alike), text.words, 3)]

    @staticmethod
    def _places(ids: Tensor, groups: Groups, size: int) -> Tensor:
        """(words, 2) the bits for the run that ends at each word."""
        hashes = ids.new_ones(len(ids), 2)
        for back in range(size):
            word = ids.roll(back) * (groups.place >= back)  # 0 before the sentence begins
            hashes = (hashes * ids.new_tensor([48_271, 69_621]) + word[:, None]) % _PRIME
        return hashes * 742_938_285 % _PRIME % BITS
