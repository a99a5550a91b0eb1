"""The default ranking: how alike a query and a picture are in SigLIP's space.

A query is read sentence by sentence, so it may be of any length, and once as a whole, as far as
the encoder reads. A picture that is near to every sentence (a hub) is marked down. The best
candidates then gain from each sentence's best-matching region.
"""

import textwrap
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from parascribe.captioners.folders import BUNDLED
from parascribe.captioners.storage import load_writer
from parascribe.captioners.trained import Model
from parascribe.core.errors import UsageError
from parascribe.core.streams import batched
from parascribe.data.text import split_sentences
from parascribe.models.lens import Lens
from parascribe.vision.encoders import SentenceEncoder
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


class Likeness:
    def __init__(self, model: Model) -> None:
        assert model.encoder is not None
        self.encoder, self.writer = model.encoder, model.writer
        self.reads_text = self.encoder.family == "siglip"

    def vectors(self, regions: np.ndarray) -> np.ndarray:
        """What an index scans, from unit regions (B, R, D): each picture, then its hubness."""
        return self._lens(torch.from_numpy(regions).to(self._lens.shift.device)).cpu().numpy()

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
    def _lens(self) -> Lens:
        """The bundled model's serves any model with the same encoder."""
        writer = self.writer if self.writer.verifier else load_writer(BUNDLED)
        spec = writer.settings.encoder
        if writer.verifier is None or spec is None or spec.revision != self.encoder.spec.revision:
            return Lens(self.writer.settings.feature_width)
        return writer.verifier.lens
