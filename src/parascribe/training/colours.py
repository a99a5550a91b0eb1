"""Training the colour binder on the colours that each paragraph gives to things."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.core.distributed import Distributed
from parascribe.training.corpus import Batch, Corpus, Example, spread
from parascribe.training.objectives import Figures, Objective
from parascribe.verification.colours import PATCH_WIDTH, ColourBinder, ColouredThings

PICTURES_FOR_AXES = 150


class ColourNaming(Objective):
    network: ColourBinder

    def __init__(
        self, network: ColourBinder, vectors: Tensor, dist: Distributed, corpus: Corpus
    ) -> None:
        super().__init__(network, dist)
        self.corpus, self.vectors, ids = corpus, vectors, corpus.tokenizer.ids
        for column, word in enumerate(corpus.recipe.verifier.colours):
            if word in ids:
                network.colours[ids[word]] = column
        self.things = ColouredThings(corpus.tokenizer, network.colours.cpu().numpy() >= 0)

    @torch.no_grad()
    def begin(self) -> None:
        """The axes are partly whitened, so that the first few do not drown the others."""
        network, examples = self.network, with_pictures(self.corpus.train)
        some = self.corpus.patches([e.sample for e in spread(examples, PICTURES_FOR_AXES)])
        patches = some.values[some.mask][:, : len(network.mean)]
        mean = patches.mean(0)
        variances, axes = torch.linalg.eigh((patches - mean).T.cov())
        axes = (axes / variances.clamp(min=1e-6) ** 0.25).flip(1)[:, :PATCH_WIDTH]
        network.mean.copy_(mean)
        network.axes[:, : axes.shape[1]] = axes / ((patches - mean) @ axes).std()

    def forward(self, batch: Batch) -> Figures:
        network, text = self.network, batch.text
        patches = self.corpus.patches([e.sample for e in batch.examples], self.dist.device)
        places, things = self.things.in_text(text)
        # A batch without colours asks about its first token, to keep the processes in step.
        places, things = F.pad(places, (1, 0)), F.pad(things, (0, 0, 1, 0))
        owners = text.tokens_by_paragraph.owner[places]
        logs = network(batch.regions, patches, self.vectors, things, owners)[1:]
        truth = network.colours[text.targets[places[1:]]]
        return {"loss": self.dist.mean(F.nll_loss(logs, truth, reduction="none"))}

    def validate(self, batch: Batch) -> Tensor:
        """Text without pictures teaches nothing here, and counts nothing."""
        if not (examples := with_pictures(batch.examples)):
            return self.dist.mean(self.vectors[:0, 0])
        return self(self.corpus.batch(examples, 0, self.dist.device))["loss"]


def with_pictures(examples: Sequence[Example]) -> list[Example]:
    return [example for example in examples if example.sample.files]
