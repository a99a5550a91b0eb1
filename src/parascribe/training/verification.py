"""Training the verifier, and then calibrating it on pictures that it has not seen."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from parascribe.core.distributed import Distributed
from parascribe.core.streams import batched
from parascribe.models.batch import TextBatch
from parascribe.training.corpus import Batch, Corpus, Example, spread
from parascribe.training.detection import Mentions
from parascribe.training.k_means import k_means
from parascribe.training.objectives import Figures, Objective
from parascribe.verification.verifier import PROTOTYPES, Verifier

READER_WEIGHT = 100.0  # brings the reader's loss to the size of the detector's
ODDEST = 0.005  # the share of held-out pictures


class Verification(Objective):
    """The detector learns which words a text has; the reader copies the encoder's text half."""

    network: Verifier

    def __init__(
        self, network: Verifier, detector: nn.Module, dist: Distributed, corpus: Corpus
    ) -> None:
        super().__init__(network, dist)
        # As a method, so that a network's detector is not trained here.
        self.corpus, self.detect = corpus, detector.__call__
        self.mentions = Mentions(corpus.tokenizer, dist)
        network.is_content.copy_(self.mentions.is_content)
        if network.detector is not None:
            network.get_parameter("detector.3.bias").data.copy_(self.mentions.usual(corpus.train))

    def forward(self, batch: Batch) -> Figures:
        read = self._trusted(batch.examples)
        # With nothing to read, one example of no weight keeps the processes in step.
        paragraphs = [example.sentences for example in read or batch.examples[:1]]
        vectors = self.network.reader(TextBatch.of(paragraphs, self.dist.device))
        errors = vectors[:0, 0]
        if read:
            own = ((e, self.corpus.sentence_vectors(e.sample)) for e in read)
            truth = np.concatenate([v[e.first_sentence :][: len(e.sentences)] for e, v in own])
            errors = 1 - (vectors * vectors.new_tensor(truth)).sum(1)
        reader = self.dist.mean(errors)
        if self.network.detector is None:
            return {"loss": READER_WEIGHT * reader}
        detector = self.mentions.loss(self.detect(batch.regions), batch.text)
        return {"loss": detector + READER_WEIGHT * reader, "detector": detector, "reader": reader}

    @torch.no_grad()
    def calibrate(self) -> None:
        self._measure_usual_chances()
        self._calibrate_confidence()
        self._learn_what_is_familiar()
        self._learn_ngrams()

    def _learn_ngrams(self) -> None:
        verifier, tokenizer, ngrams = self.network, self.corpus.tokenizer, self.network.ngrams
        for kind, words in enumerate(self.corpus.recipe.verifier.alternatives, 1):
            ids = [tokenizer.ids[word] for word in words.lower().split() if word in tokenizer.ids]
            verifier.alternatives[ids], ngrams.alike[ids] = kind, min(ids, default=0)
        ngrams.is_topic.copy_(verifier.is_content.bool() & ~verifier.is_colour)
        for part in batched(self._trusted(self.corpus.train), 1000):
            ngrams.learn(TextBatch.of([example.sentences for example in part], self.dist.device))

    @staticmethod
    def _trusted(examples: Sequence[Example]) -> list[Example]:
        return [example for example in examples if example.sample.sentence_files]

    def _batches(self, examples: Sequence[Example]) -> Iterator[Batch]:
        for part in batched(spread(examples), 256):
            yield self.corpus.batch(part, 0, self.dist.device)

    def _measure_usual_chances(self) -> None:
        examples = self._trusted(self.corpus.in_main_style(self.corpus.train))
        total, count = torch.zeros(2, len(self.corpus.tokenizer), device=self.dist.device)
        for batch in self._batches(examples or self.corpus.train):
            marks = self.mentions(batch.text)
            total += (self.detect(batch.regions).sigmoid() * marks).sum(0)
            count += marks.sum(0)
        # Little known: hard to support.
        self.network.usual_chance.copy_((total + 0.5) / (count + 1))

    def _calibrate_confidence(self) -> None:
        """Fit on held-out sentences with their own picture, a look-alike, and any other."""
        from sklearn.linear_model import LogisticRegression  # slow to import

        verifier, clues, labels = self.network, [], []
        held_out = {e.sample: e for e in self._trusted(self.corpus.val)}
        for batch in self._batches(list(held_out.values()) or self.corpus.val):
            support = verifier.support(self.detect(batch.regions).sigmoid())
            own, whole = torch.arange(len(support), device=support.device), batch.regions.mean()
            read = verifier.reader(batch.text)
            look_alike = (whole @ whole.T).fill_diagonal_(-torch.inf).argmax(1)
            other = own.roll(len(own) // 2)
            for rows, label in ((own, 1), (own, 1), (look_alike, 0), (other, 0)):
                clues.append(verifier.clues(batch.regions[rows], support[rows], batch.text, read))
                labels += [label] * len(read)
        fit = LogisticRegression(C=10, solver="newton-cholesky")
        fit.fit(torch.cat(clues).cpu().numpy().astype(float), labels)
        verifier.calibration.copy_(torch.tensor([*fit.coef_[0], *fit.intercept_]).float())

    def _learn_what_is_familiar(self) -> None:
        verifier, corpus, settings = self.network, self.corpus, self.corpus.recipe.verifier
        if (prompts := settings.strangers) and not corpus.kin:
            vectors = np.concatenate([f.load() for f in corpus.reader.sentence_files(prompts)])
            verifier.ood_prompts.copy_(torch.from_numpy(corpus.centred_text(vectors)))
        # By file, since two data sets may share pictures and split them differently.
        seen = {e.sample.files: e for e in corpus.train if e.sample.files}
        unseen = {e.sample.files: e for e in corpus.val if e.sample.files}
        if not seen or not unseen:
            verifier.limits.copy_(torch.tensor([-1, 2]))  # nothing to judge by: never unsure
            return
        others = [e for files, e in seen.items() if files not in unseen] or list(seen.values())
        wholes = [b.regions.values[:, 0, : verifier.features] for b in self._batches(others)]
        verifier.prototypes.copy_(k_means(F.normalize(torch.cat(wholes)), PROTOTYPES))
        batches = self._batches(list(unseen.values()))
        familiar, odd = torch.cat([verifier.likeness(b.regions) for b in batches]).unbind(1)
        least, most = familiar.quantile(ODDEST), (odd - familiar).quantile(1 - ODDEST)
        verifier.limits.copy_(torch.stack([least - settings.leeway, most + settings.leeway]))
