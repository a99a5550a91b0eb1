"""Which colour a thing has, by attention over the picture's patches.

A pooled region knows that a picture has a cup and something red, but hardly that the cup is the red
thing. Here the thing's word vector picks out its patches, and each patch votes for a colour, by its
features and its own pixels.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.data.tokenizer import PAD, Tokenizer
from parascribe.models.batch import Groups, Regions, TextBatch
from parascribe.models.layers import Linear
from parascribe.models.settings import Shape
from parascribe.vision.patches import COLOUR_BINS

PATCH_WIDTH, WORD_WIDTH, WIDTH, KEY_WIDTH = 256, 64, 128, 64
PATCH_FEATURES = 4  # that a token gives to the confidence model
JOINERS, POSSESSIVE = ("and", ","), "'s"  # English only


class ColouredThings:
    """Finds what each colour in a sentence is said of: the words after it, or else the subject."""

    def __init__(self, tokenizer: Tokenizer, is_colour: np.ndarray) -> None:
        self.is_colour: list[bool] = is_colour.tolist()
        self.is_topic: list[bool] = (np.array(tokenizer.is_content) & ~is_colour).tolist()
        self.joiners = {tokenizer.ids.get(word) for word in JOINERS}
        self.possessive = tokenizer.ids.get(POSSESSIVE)

    def __call__(self, sentence: Sequence[int]) -> dict[int, tuple[int, int, int]]:
        """By each colour's place: the thing's first word and last, and the subject's first."""
        places = [place for place, token in enumerate(sentence) if self.is_colour[token]]
        if not places:
            return {}
        start = next((n for n, token in enumerate(sentence) if self.is_topic[token]), len(sentence))
        subject = self._name(sentence[start:]) or [PAD]
        names = (self._name(sentence[place + 1 :]) or subject for place in places)
        return {p: (name[0], name[-1], subject[0]) for p, name in zip(places, names, strict=True)}

    def _name(self, tokens: Sequence[int]) -> list[int]:
        """The one or two words that `tokens` begin with, past any more colours."""
        name: list[int] = []
        for token, following in pairwise([*tokens, PAD]):
            joins_colours = not name and token in self.joiners and self.is_colour[following]
            if self.is_topic[token] and len(name) < 2:
                name.append(token)
            elif not (self.is_colour[token] or joins_colours or token == self.possessive):
                break
        return name

    def in_text(self, text: TextBatch) -> tuple[Tensor, Tensor]:
        """Which of the T tokens are colours, (Q,), and their things, (Q, 3)."""
        tokens, rows = text.targets.tolist(), []
        for start, size in zip(text.words.starts.tolist(), text.words.sizes.tolist(), strict=True):
            found = self(tokens[start : start + size])
            rows += [(start + place, *thing) for place, thing in found.items()]
        table = text.targets.new_tensor(rows).view(-1, 4)
        return table[:, 0], table[:, 1:]


class ColourBinder(nn.Module):
    # Set before training, by training/colours.py.
    colours: Tensor  # (C,) each colour word's column in the output, and -1 for other words
    mean: Tensor  # (D,) of patches
    axes: Tensor  # (D, PATCH_WIDTH) their principal axes, which keep the rest small

    def __init__(self, shape: Shape, features: int, colours: int) -> None:
        super().__init__()
        self.word = Linear(features, WORD_WIDTH)
        self.thing = nn.Sequential(nn.Dropout(0.1), Linear(3 * WORD_WIDTH, WIDTH), nn.GELU())
        self.usual = Linear(WIDTH, colours)
        self.region_query, self.patch_query = Linear(WIDTH, KEY_WIDTH), Linear(WIDTH, KEY_WIDTH)
        self.regions = Linear(shape.features, KEY_WIDTH + colours)  # a key, then a vote
        self.patches = Linear(PATCH_WIDTH, KEY_WIDTH + colours)
        self.pixels = Linear(COLOUR_BINS, colours)
        # How far the likeness of the thing's first word and last steers, in patches and in regions.
        self.sharpness = nn.Parameter(torch.tensor([[0.05, 0.12], [0.3, 0.7]]))
        self.dropout = nn.Dropout(0.3)
        self.register_buffer("colours", torch.full((shape.vocabulary,), -1))
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("axes", torch.zeros(features, PATCH_WIDTH))

    def forward(
        self, regions: Regions, patches: Regions, vectors: Tensor, things: Tensor, owners: Tensor
    ) -> Tensor:
        """(Q, colours) log-probabilities for `things` (Q, 3), which are in the pictures `owners`
        (Q,), in order. `vectors` are the detector's, a row for each word."""
        groups = Groups(owners.bincount(minlength=len(regions)))
        words = self._directions(vectors[things])  # (Q, 3, D)
        thing = groups.pad(self.thing(self.word(10 * words).flatten(1)))  # (B, N, WIDTH)
        named = groups.pad(10 * self.sharpness @ words[:, :2])  # (B, N, 2, D)
        strength = (named[:, :, 0].square().sum(-1, keepdim=True) + 1e-6).sqrt()
        features, pixels = self._parts(patches)
        likeness = named[:, :, 0] @ features.mT
        likeness = likeness / self._spread(likeness, patches) * strength
        keys, votes = self.patches(self.dropout(features @ self.axes)).tensor_split([KEY_WIDTH], -1)
        weights = _attention(self.patch_query(thing), keys, likeness, patches)
        near = (weights @ (votes + self.pixels(3 * pixels)).float().softmax(-1) + 1e-3).log()
        keys, votes = self.regions(self.dropout(regions.values)).tensor_split([KEY_WIDTH], -1)
        likeness = named[:, :, 1] @ regions.values[..., : len(self.mean)].mT / 16
        around = _attention(self.region_query(thing), keys, likeness, regions) @ votes
        return groups.unpad(self.usual(thing) + near + around).float().log_softmax(-1)

    def features(
        self,
        regions: Regions,
        patches: Regions,
        vectors: Tensor,
        text: TextBatch,
        things: ColouredThings,
    ) -> Tensor:
        """(T, PATCH_FEATURES): for a colour, its log-probability and how far it lags the likeliest;
        for a thing, how much its best patches are like it; and a 1 that says all this is known."""
        owners, out = (
            text.tokens_by_paragraph.owner,
            vectors.new_zeros(len(text.targets), PATCH_FEATURES),
        )
        places, named = things.in_text(text)
        if len(places):
            logs = self(regions, patches, vectors, named, owners[places])
            own = logs.gather(1, self.colours[text.targets[places], None])[:, 0]
            out[places, :2] = torch.stack([own + 1.5, own - logs.amax(1)], 1) / 2
        words, order = text.targets.unique(return_inverse=True)
        cosines = F.normalize(self._parts(patches)[0], dim=-1) @ self._directions(vectors[words]).T
        best = (40 * cosines).masked_fill(~patches.mask[..., None], -torch.inf).logsumexp(1)
        best = best - patches.mask.sum(1, keepdim=True).log()
        out[:, 2] = best[owners, order] / 4 * out.new_tensor(things.is_topic)[text.targets]
        out[:, 3] = 1
        return out

    def _directions(self, vectors: Tensor) -> Tensor:
        return F.normalize(vectors[..., : len(self.mean)], dim=-1)

    def _parts(self, patches: Regions) -> tuple[Tensor, Tensor]:
        features, pixels = patches.values.tensor_split([-COLOUR_BINS], -1)
        return features - self.mean, pixels

    @staticmethod
    def _spread(scores: Tensor, patches: Regions) -> Tensor:
        """The standard deviation of (B, N, P) over each picture's real patches."""
        shares = (patches.mask / patches.mask.sum(1, keepdim=True))[..., None]
        return ((scores - scores @ shares).square() @ shares + 1e-6).sqrt()


def _attention(queries: Tensor, keys: Tensor, bias: Tensor, over: Regions) -> Tensor:
    scores = (queries @ keys.mT / KEY_WIDTH**0.5 + bias).float()
    return scores.masked_fill(~over.mask[:, None], -torch.inf).softmax(-1)
