"""Which phrases people have written, as a Bloom filter.

A small model writes "the tree is grazing" with a straight face. Nobody in its training text did.
"""

import torch
from torch import Tensor, nn

from parascribe.models.batch import Groups, Text

BITS = 2**23
KINDS = 4  # runs of three and of four tokens; runs of two and of three content words
_PRIME = 2**31 - 1


class Phrases(nn.Module):
    bits: Tensor
    alike: Tensor  # (C,) the id that stands for each word: any colour for any other, say
    is_topic: Tensor  # (C,) content words other than colours

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.register_buffer("bits", torch.zeros(BITS // 8, dtype=torch.uint8))
        self.register_buffer("alike", torch.arange(vocabulary))
        self.register_buffer("is_topic", torch.zeros(vocabulary, dtype=torch.bool))

    def learn(self, text: Text) -> None:
        places = torch.cat([places.flatten() for places, _ in self._places(text)])
        for bit in range(8):
            self.bits[places[places % 8 == bit] // 8] |= 1 << bit

    def unheard(self, text: Text) -> Tensor:
        """(S, KINDS) how many of each sentence's phrases are new."""
        counts = []
        for places, groups in self._places(text):
            heard = (self.bits[places // 8] >> (places % 8)) & 1
            counts.append(groups.sum(1 - heard.amin(1).float()))
        return torch.stack(counts, 1)

    def _places(self, text: Text) -> list[tuple[Tensor, Groups]]:
        """For each kind, two bit positions for the phrase that ends at each word."""
        topical = self.is_topic[text.targets]
        topics = self.alike[text.targets[topical]], Groups(text.words.sum(topical.long()))
        tokens = self.alike[text.targets], text.words
        places = []
        for kind, ((ids, groups), size) in enumerate(
            [(tokens, 3), (tokens, 4), (topics, 2), (topics, 3)]
        ):
            hashes = ids.new_full((len(ids), 2), kind + 1)
            for back in range(size):
                word = ids.roll(back) * (groups.place >= back)  # 0 before the sentence begins
                hashes = (hashes * ids.new_tensor([48_271, 69_621]) + word[:, None]) % _PRIME
            places.append((hashes * 742_938_285 % _PRIME % BITS, groups))
        return places
