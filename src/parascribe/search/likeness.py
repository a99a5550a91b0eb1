"""The default ranking: how alike a query's sentences and a picture's regions are in SigLIP's space.

Both sides are centred. A picture that is near to every sentence (a hub) is marked down, and the
best candidates are then judged again by each sentence's best-matching region.
"""

import textwrap
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from parascribe.data.text import split_sentences
from parascribe.errors import UsageError
from parascribe.model import Model
from parascribe.model_folder import BUNDLED
from parascribe.storage import load_writer
from parascribe.streams import batched
from parascribe.vision.encoders import SentenceEncoder
from parascribe.vision.space import centred, unit

HUB_NEIGHBOURS = 8
HUB_WEIGHT = 0.5
REGION_WEIGHT = 0.25


class Likeness:
    def __init__(self, model: Model) -> None:
        assert model.encoder is not None
        self.encoder, self.writer = model.encoder, model.writer
        self.reads_text = self.encoder.family == "siglip"

    @cached_property
    def _language(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean sentence (1, D) and typical sentences (K, D), both uncentred."""
        writer, spec = self.writer, self.encoder.spec
        if writer.verifier is None:  # the bundled model's serve any model with the same encoder
            writer = load_writer(BUNDLED)
        theirs = writer.settings.encoder
        if writer.verifier is None or theirs is None or theirs.revision != spec.revision:
            nothing = np.zeros((1, self.writer.settings.feature_width), np.float32)
            return nothing, nothing
        return writer.verifier.text_centre.cpu().numpy(), writer.verifier.topics.cpu().numpy()

    @cached_property
    def _sentence_encoder(self) -> SentenceEncoder:
        return SentenceEncoder(self.encoder.spec, self.encoder.precision, self.encoder.device)

    def regions(self, raw: np.ndarray) -> np.ndarray:
        centre = self.writer.space.centre
        return unit(raw) if centre is None else centred(raw, centre)

    def vector(self, regions: np.ndarray) -> np.ndarray:
        """What the index scans: the whole picture, then its hubness."""
        nearest = np.sort(self._language[1] @ regions[0])[-HUB_NEIGHBOURS:]
        return np.append(regions[0], nearest.mean())

    def sentences(self, queries: Sequence[str]) -> list[np.ndarray]:
        """Each query's centred sentence vectors, (S, D). A query may be of any length."""
        if not self.reads_text:
            raise UsageError(
                f"{self.encoder.spec.name} cannot read text; search with --method text"
            )
        parts = [
            [piece for s in split_sentences(query) for piece in _pieces(s)] for query in queries
        ]
        flat = [sentence for part in parts for sentence in part]
        vectors = np.concatenate(
            [self._sentence_encoder.encode(batch) for batch in batched(flat, 8)]
        )
        return np.split(
            centred(vectors, self._language[0]), np.cumsum([len(part) for part in parts])[:-1]
        )

    @staticmethod
    def probe(sentences: np.ndarray) -> np.ndarray:
        """Multiplied with `vector`, this gives the first-round score."""
        return np.append(unit(sentences.mean(0)), -HUB_WEIGHT).astype(np.float32)

    @staticmethod
    def region_bonus(sentences: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """(S, D) and (candidates, R, D) to what is added to each candidate's score."""
        return (
            REGION_WEIGHT
            * (regions @ sentences.T).max(1).mean(1)
            / np.linalg.norm(sentences.mean(0))
        )


def _pieces(sentence: str) -> list[str]:
    """The encoder reads 64 tokens, so a longer sentence goes in parts."""
    return textwrap.wrap(sentence, 200)
