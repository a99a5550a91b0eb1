"""What an index keeps about each picture."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from parascribe.captioners.captioner import Captioner
from parascribe.captioners.folders import BUNDLED
from parascribe.captioners.storage import load_captioner
from parascribe.core.description import paragraph_of
from parascribe.data.text import split_sentences
from parascribe.models.batch import Regions
from parascribe.models.pag import PaG
from parascribe.retrieval.embedder import Embedder
from parascribe.vision.space import unit

# The bundled model says less than this when it describes. Search by text needs the extra words.
BUNDLED_CONFIDENCE = 0.4


class EntryMaker:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder

    @cached_property
    def captioner(self) -> Captioner:
        return load_captioner(self.embedder.folder).to(self.embedder.encoder.device).frozen()

    def make(
        self, pictures: Sequence[np.ndarray], texts: Sequence[str | None] = ()
    ) -> list[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """From raw regions to each picture's paragraph, vector, regions and codes.

        `texts` may be anyone's. The embedder's own model writes those that are None or not given.
        """
        if not pictures:
            return []
        captioner, given = self.captioner, texts or [None] * len(pictures)
        inputs = [captioner.space.of_pictures([picture]) for picture in pictures]
        blank = [own for own, text in zip(inputs, given, strict=True) if text is None]
        options = captioner.settings.decoding
        if self.embedder.folder == BUNDLED:
            options = options.changed({"min_confidence": BUNDLED_CONFIDENCE})
        written = iter(captioner.write(blank, options) if blank else [])
        paragraphs = [paragraph_of(next(written)) if text is None else text for text in given]
        codes, regions = sentence_codes(captioner, inputs, paragraphs), unit(np.stack(pictures))
        return list(zip(paragraphs, self.embedder.vectors(regions), regions, codes, strict=True))


@torch.no_grad()
def sentence_codes(
    captioner: Captioner, inputs: Sequence[np.ndarray], paragraphs: Sequence[str]
) -> list[np.ndarray]:
    """For each picture MEG's g_0, then PaG's code for each sentence of its paragraph."""
    if captioner.meg is None or not isinstance(captioner.network, PaG):
        return [np.zeros((0, 1))] * len(inputs)
    most = captioner.settings.decoding.max_sentences
    counts = [min(max(1, len(split_sentences(paragraph))), most) for paragraph in paragraphs]
    regions = Regions.stack(inputs, captioner.device)
    first = captioner.meg.sentence_rnn.start(regions)[0][:, None]
    codes = torch.cat([first, captioner.network.codes(regions, max(counts))], 1).cpu().numpy()
    return [own[: 1 + count] for own, count in zip(codes, counts, strict=True)]
