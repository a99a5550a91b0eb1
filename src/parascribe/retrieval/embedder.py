"""Pictures and queries as vectors in SigLIP's space. It needs no captioner.

A query is read sentence by sentence, and once as a whole, as far as
the encoder reads. A picture that is near to every sentence (a hub) is marked down. The best
candidates then gain from each sentence's best-matching region.
"""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from parascribe.captioners.folders import BUNDLED
from parascribe.captioners.storage import load_adapter, load_settings
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.data.pictures import Picture
from parascribe.data.text import split_sentences
from parascribe.models.retrieval_adapter import RetrievalAdapter
from parascribe.vision.encoders import PictureEncoder
from parascribe.vision.extract import encode_pictures
from parascribe.vision.query_encoder import QueryEncoder
from parascribe.vision.space import unit

WHOLE_WEIGHT = 0.7
HUB_WEIGHT = 0.45
REGION_WEIGHT = 0.25
CHARACTERS_READ = 250  # about the encoder's 64 tokens
MOST_PARTS = 11  # each is one pass through the text encoder


@dataclass(frozen=True)
class Query:
    probe: np.ndarray  # (D + 1,) times a row of `vectors`, the first-round score
    sentences: np.ndarray | None = None  # (S, D)

    def region_bonus(self, regions: np.ndarray) -> np.ndarray:
        """What each candidate's regions (candidates, R, D) add to its score."""
        assert self.sentences is not None
        likeness = regions.reshape(-1, regions.shape[-1]) @ self.sentences.T  # one large product
        best = likeness.reshape(len(regions), -1, len(self.sentences)).max(1).mean(1)
        return REGION_WEIGHT * best / np.linalg.norm(self.sentences.mean(0))


class Embedder:
    """The encoder and the retrieval adapter of the model in `folder`, and no more of it."""

    def __init__(
        self, folder: Path = BUNDLED, device: str = "auto", precision: str = "auto"
    ) -> None:
        settings = load_settings(folder)[0]
        if settings.encoder is None:
            raise ParascribeError(f"{folder}: reads precomputed features, not pictures")
        self.folder, self.width = folder, settings.feature_width
        self.encoder = PictureEncoder(settings.encoder, precision, device)
        self.reads_text = self.encoder.family == "siglip"
        bundled = load_settings(BUNDLED)[0].encoder
        self.has_bundled_encoder = bool(bundled and bundled.revision == settings.encoder.revision)

    def regions(self, pictures: Iterable[Picture]) -> Iterator[np.ndarray | ParascribeError]:
        """Each picture's raw regions (R, D), or why it has none, in order."""
        return encode_pictures(self.encoder, pictures)

    def vectors(self, regions: np.ndarray) -> np.ndarray:
        """What an index scans, from unit regions (B, R, D): each picture, then its hubness."""
        return self._adapter(torch.from_numpy(regions)).numpy()

    def of_picture(self, raw: np.ndarray) -> Query:
        return Query(np.append(self.vectors(unit(raw)[None])[0, :-1], np.float32(0)))

    def of_text(self, text: str) -> Query:
        if not self.reads_text:
            raise UsageError(f"{self.encoder.spec.name} cannot read text; use --method text")
        parts = parts_of(text)
        texts = parts + [" ".join(parts)[: 2 * CHARACTERS_READ]] * (len(parts) > 1)
        vectors = unit(self._reader.encode(texts).astype(np.float32))
        sentences, whole = vectors[: len(parts)], vectors[-1]
        direction = unit(unit(sentences.mean(0)) + WHOLE_WEIGHT * whole)
        return Query(np.append(direction, np.float32(-HUB_WEIGHT)), sentences)

    @cached_property
    def _reader(self) -> QueryEncoder:
        precision = "auto" if self.encoder.quick else self.encoder.precision
        return QueryEncoder(self.encoder.spec, precision, self.encoder.device)

    @cached_property
    def _adapter(self) -> RetrievalAdapter:
        """The bundled model's serves any model with the same encoder."""
        adapter = load_adapter(self.folder)
        if adapter is None and self.has_bundled_encoder:
            adapter = load_adapter(BUNDLED)
        return adapter or RetrievalAdapter(self.width)


def parts_of(text: str) -> list[str]:
    """Its distinct sentences. Too many are packed together, and of too many packs some are taken,
    evenly from the first to the last."""
    # The tokenizer refuses half of a surrogate pair, which JSON and command lines can hold.
    sentences = dict.fromkeys(split_sentences(text.encode(errors="replace").decode()))
    parts = [part for sentence in sentences for part in textwrap.wrap(sentence, CHARACTERS_READ)]
    while len(parts) > MOST_PARTS:
        lengths = [len(first) + len(second) for first, second in pairwise(parts)]
        if min(lengths) >= CHARACTERS_READ or len(parts) > 10 * MOST_PARTS:
            break
        place = lengths.index(min(lengths))
        parts[place : place + 2] = [" ".join(parts[place : place + 2])]
    if len(parts) > MOST_PARTS:
        parts = textwrap.wrap(" ".join(parts), CHARACTERS_READ)
    chosen = np.linspace(0, len(parts) - 1, min(len(parts), MOST_PARTS))
    return [parts[round(place)] for place in chosen]
