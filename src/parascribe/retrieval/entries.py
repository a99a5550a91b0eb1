"""What an index keeps about each picture."""

from collections.abc import Sequence

import numpy as np
import torch

from parascribe.captioners.trained import Model
from parascribe.captioners.writer import Writer
from parascribe.core.description import paragraph_of
from parascribe.core.errors import ParascribeError
from parascribe.models.batch import Regions
from parascribe.models.pag import PaG
from parascribe.retrieval.likeness import Likeness
from parascribe.vision.space import unit


class EntryMaker:
    def __init__(self, model: Model) -> None:
        if model.reads_features:
            raise ParascribeError(f"{model.folder}: reads precomputed features, not pictures")
        self.model, self.writer, self.likeness = model, model.writer, Likeness(model)
        self.decoder = self.writer.decoder(self.writer.settings.decoding)

    def make(
        self, pictures: Sequence[np.ndarray]
    ) -> list[tuple[str, np.ndarray, np.ndarray, np.ndarray]]:
        """From raw regions to each picture's paragraph, vector, regions and codes."""
        if not pictures:
            return []
        inputs = [self.writer.space.of_pictures([picture]) for picture in pictures]
        paragraphs = self.writer.write(inputs, self.decoder)
        codes = sentence_codes(self.writer, inputs, [len(paragraph) for paragraph in paragraphs])
        regions = unit(np.stack(pictures))
        return list(
            zip(
                map(paragraph_of, paragraphs),
                self.likeness.vectors(regions),
                regions,
                codes,
                strict=True,
            )
        )


@torch.no_grad()
def sentence_codes(
    writer: Writer, inputs: Sequence[np.ndarray], counts: Sequence[int]
) -> list[np.ndarray]:
    """For each picture MEG's g_0, then PaG's code for each of its sentences."""
    if writer.meg is None or not isinstance(writer.network, PaG):
        return [np.zeros((0, 1))] * len(inputs)
    regions = Regions.stack(inputs, writer.device)
    first = writer.meg.chain.start(regions)[0][:, None]
    codes = torch.cat([first, writer.network.codes(regions, max(1, *counts))], 1).cpu().numpy()
    return [own[: 1 + max(1, count)] for own, count in zip(codes, counts, strict=True)]
