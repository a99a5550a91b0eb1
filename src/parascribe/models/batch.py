"""What the networks read.

Sizes: B pictures, R regions, D feature width, S real sentences in the batch, N the longest of
them, T real tokens in the batch, C vocabulary. Padded sentences do not exist, and almost all
work on words is done on the T real tokens alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from parascribe.data.tokenizer import BOS, PAD


def with_round_rows(x: Tensor, coarse: bool = False) -> Tensor:
    """Add up to an eighth more rows of zeros, or a quarter, so that few distinct shapes occur.

    oneDNN compiles a kernel for each new shape, which takes longer than running it, and keeps it.
    """
    bits = len(x).bit_length()
    extra = -len(x) % 2 ** (max(4, bits - 3) if coarse else max(0, bits - 4))
    return torch.cat([x, x.new_zeros(extra, x.shape[1])]) if extra else x


@dataclass
class Regions:
    values: Tensor  # (B, R, D)
    mask: Tensor  # (B, R), true where real

    @classmethod
    def stack(cls, arrays: Sequence[np.ndarray], device: torch.device | str = "cpu") -> "Regions":
        groups = Groups(torch.tensor([len(array) for array in arrays], device=device))
        flat = torch.from_numpy(np.concatenate(arrays)).to(device, torch.float32)
        return cls(groups.pad(flat), groups.mask)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Tensor) -> "Regions":
        return Regions(self.values[rows], self.mask[rows])

    def mean(self) -> Tensor:
        return (self.values * self.mask[..., None]).sum(1) / self.mask.sum(1, keepdim=True)


@dataclass
class Groups:
    """How a flat run of rows divides into groups: tokens into sentences, say."""

    sizes: Tensor

    @cached_property
    def mask(self) -> Tensor:
        return torch.arange(int(self.sizes.max()), device=self.sizes.device) < self.sizes[:, None]

    @cached_property
    def owner(self) -> Tensor:
        """Each row's group."""
        return torch.repeat_interleave(self.sizes)

    @cached_property
    def starts(self) -> Tensor:
        return self.sizes.cumsum(0) - self.sizes

    @cached_property
    def place(self) -> Tensor:
        """Each row's position in its group."""
        return torch.arange(len(self.owner), device=self.sizes.device) - self.starts[self.owner]

    @cached_property
    def _packed_rows(self) -> PackedSequence:
        rows = self.pad(torch.arange(len(self.owner), device=self.sizes.device))
        return pack_padded_sequence(rows, self.sizes.cpu(), batch_first=True, enforce_sorted=False)

    @cached_property
    def _slots(self) -> Tensor:
        return self.owner * self.mask.shape[1] + self.place

    def pad(self, rows: Tensor) -> Tensor:
        """(rows, ...) to (groups, longest, ...), with zeros as padding."""
        padded = rows.new_zeros(self.mask.numel(), *rows.shape[1:]).index_copy(0, self._slots, rows)
        return padded.unflatten(0, self.mask.shape)

    def unpad(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self._slots)

    def pack(self, rows: Tensor) -> PackedSequence:
        """As torch's recurrent layers take them."""
        return PackedSequence(rows.index_select(0, self._packed_rows.data), *self._packed_rows[1:])

    def unpack(self, packed: PackedSequence) -> Tensor:
        return packed.data.index_select(0, self._packed_rows.data.argsort())

    def windows(self, rows: Tensor, size: int) -> Tensor:
        """Each row after the size - 1 before it in its group (or zeros), with round rows."""
        back = torch.arange(size - 1, -1, -1, device=rows.device)
        own = torch.arange(1, len(rows) + 1, device=rows.device)[:, None]  # row 0 will be zeros
        places = with_round_rows((own - back) * (self.place[:, None] >= back))
        return F.pad(rows, (0, 0, 1, 0)).index_select(0, places.flatten()).view(len(places), -1)

    def spread(self, per_group: Tensor) -> Tensor:
        """Give each row its group's value."""
        return per_group.index_select(0, self.owner)

    def sum(self, rows: Tensor) -> Tensor:
        return rows.new_zeros(len(self.sizes), *rows.shape[1:]).index_add(0, self.owner, rows)

    def mean(self, rows: Tensor) -> Tensor:
        """An empty group's mean is zero."""
        return self.sum(rows.float()) / self.sizes.clamp(min=1).view(-1, *[1] * (rows.ndim - 1))


@dataclass
class TextBatch:
    targets: Tensor  # (T,) every sentence's tokens, each sentence ending in <eos>
    words: Groups  # the T tokens, by sentence
    sentences: Groups  # the S sentences, by paragraph

    @classmethod
    def of(
        cls,
        paragraphs: Sequence[Sequence[Sequence[int] | np.ndarray]],
        device: torch.device | str = "cpu",
    ) -> "TextBatch":
        sentences = [sentence for paragraph in paragraphs for sentence in paragraph]
        return cls(
            torch.from_numpy(np.concatenate(sentences)).to(device, torch.long),
            Groups(torch.tensor([len(sentence) for sentence in sentences], device=device)),
            Groups(torch.tensor([len(paragraph) for paragraph in paragraphs], device=device)),
        )

    @classmethod
    def of_padded(cls, tokens: Tensor) -> "TextBatch":
        """One sentence a paragraph, from (B, N) tokens that end in <pad>."""
        real = tokens != PAD
        return cls(tokens[real], Groups(real.sum(1)), Groups(torch.ones_like(tokens[:, 0])))

    @cached_property
    def inputs(self) -> Tensor:
        """(T,) the token before each target."""
        return torch.where(self.words.place == 0, BOS, self.targets.roll(1))

    @cached_property
    def tokens_by_paragraph(self) -> Groups:
        return Groups(self.sentences.sum(self.words.sizes))

    @cached_property
    def is_last(self) -> Tensor:
        """(T,) true at each <eos>."""
        return self.words.place == self.words.spread(self.words.sizes) - 1

    def reversed(self) -> tuple["TextBatch", Tensor]:
        """The text read backwards, and for each of our tokens its place there.

        Sentences swap order and so do their words; each <eos> stays at its sentence's end.
        """
        sentences, words = self.sentences, self.words
        mirror = sentences.spread(sentences.starts + sentences.sizes - 1) - sentences.place
        backward = Groups(words.sizes[mirror])
        place = torch.where(self.is_last, words.place, words.spread(words.sizes) - 2 - words.place)
        partner = words.spread(backward.starts[mirror]) + place
        targets = torch.empty_like(self.targets).index_copy(0, partner, self.targets)
        return TextBatch(targets, backward, sentences), partner
