"""Pictures and queries as vectors in SigLIP's space. It needs no captioner.

A query is read sentence by sentence, so it may be of any length, and once as a whole, as far as
the encoder reads. A picture that is near to every sentence (a hub) is marked down. The best
candidates then gain from each sentence's best-matching region.
"""

import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from parascribe.captioners.folders import BUNDLED
from parascribe.captioners.storage import load_adapter, load_settings
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.streams import batched
from parascribe.data.pictures import Picture
from parascribe.data.text import split_sentences
from parascribe.models.retrieval_adapter import RetrievalAdapter
from parascribe.vision.encoders import PictureEncoder, SentenceEncoder
from parascribe.vision.extract import encode_pictures
from parascribe.vision.space import unit

WHOLE_WEIGHT = 0.7
HUB_WEIGHT = 0.45
REGION_WEIGHT = 0.25
CHARACTERS_READ = 250  # about the encoder's 64 tokens


@dataclass(frozen=True)
class Query:
    probe: np.ndarray  # (D + 1,) times a row of `vectors`, the first-round score
    sentences: np.ndarray | None = None  # (S, D)

    def region_bonus(self, regions: np.ndarray) -> np.ndarray:
        """What each candidate's regions (candidates, R, D) add to its score."""
        assert self.sentences is not None
        best = (regions @ self.sentences.T).max(1).mean(1)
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
        parts = [part for s in split_sentences(text) for part in textwrap.wrap(s, CHARACTERS_READ)]
        texts = parts + [" ".join(parts)[: 2 * CHARACTERS_READ]] * (len(parts) > 1)
        encoded = np.concatenate([self._reader.encode(batch) for batch in batched(texts, 8)])
        vectors = unit(encoded.astype(np.float32))
        sentences, whole = vectors[: len(parts)], vectors[-1]
        direction = unit(unit(sentences.mean(0)) + WHOLE_WEIGHT * whole)
        return Query(np.append(direction, np.float32(-HUB_WEIGHT)), sentences)

    @cached_property
    def _reader(self) -> SentenceEncoder:
        return SentenceEncoder(self.encoder.spec, self.encoder.precision, self.encoder.device)

    @cached_property
    def _adapter(self) -> RetrievalAdapter:
        """The bundled model's serves any model with the same encoder."""
        adapter, spec = load_adapter(self.folder), load_settings(BUNDLED)[0].encoder
        if adapter is None and spec and spec.revision == self.encoder.spec.revision:
            adapter = load_adapter(BUNDLED)
        return adapter or RetrievalAdapter(self.width)
