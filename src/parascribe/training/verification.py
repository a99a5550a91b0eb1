"""Training the verifier, and then calibrating it on pictures that it has not seen."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.models.batch import Text
from parascribe.models.verifier import PROTOTYPES, Verifier
from parascribe.streams import batched
from parascribe.team import Team
from parascribe.training.corpus import Batch, Corpus, Example
from parascribe.training.fitting import k_means, logistic_regression
from parascribe.training.lens import fit_lens
from parascribe.training.objectives import Figures, Objective
from parascribe.vision.space import centred

READER_WEIGHT = 100.0  # brings the reader's loss to the size of the detector's
MOST_EXAMPLES = 6000
ODDEST = 0.005  # the share of held-out pictures


class Verification(Objective):
    """The detector learns which words a text has; the reader copies the encoder's text half."""

    network: Verifier

    def __init__(self, network: Verifier, team: Team, corpus: Corpus) -> None:
        super().__init__(network, team)
        self.corpus = corpus
        self.forms = torch.tensor(corpus.vocabulary.forms, device=team.device)
        network.is_content.copy_(
            torch.tensor([key is not None for key in corpus.vocabulary.content_keys])
        )
        texts = Text.of([example.sentences for example in _some(corpus.train)], team.device)
        with torch.no_grad():  # start from each word's plain frequency
            network.get_parameter("detector.3.bias").copy_(
                self.mentioned(texts).mean(0).logit(1e-4)
            )

    def forward(self, batch: Batch) -> Figures:
        logits = self.network.mentions(batch.regions)
        losses = F.binary_cross_entropy_with_logits(
            logits, self.mentioned(batch.text), reduction="none"
        )
        detector = self.team.mean(losses.sum(1))
        read = self._trusted(batch.examples)
        # With nothing to read, one example of no weight keeps the processes in step.
        vectors = self.network.reader(
            Text.of([e.sentences for e in read or batch.examples[:1]], self.team.device)
        )
        truth = [
            self.corpus.sentence_vectors(e.sample)[e.first_sentence :][: len(e.sentences)]
            for e in read
        ]
        errors = (
            1 - (vectors * vectors.new_tensor(np.concatenate(truth))).sum(1)
            if read
            else vectors[:0, 0]
        )
        reader = self.team.mean(errors)
        return {"loss": detector + READER_WEIGHT * reader, "detector": detector, "reader": reader}

    def mentioned(self, text: Text) -> Tensor:
        """(B, C) whether each paragraph has each word, in the singular or the plural."""
        marks = torch.zeros(len(text.sentences.sizes), len(self.forms), device=self.team.device)
        marks[text.tokens_by_paragraph.owner[:, None], self.forms[text.targets]] = 1
        return marks * self.network.is_content

    @torch.no_grad()
    def finish(self) -> None:
        self._measure_usual_chances()
        self._calibrate_confidence()
        self._learn_what_is_familiar()
        self._learn_phrases()
        fit_lens(self.network.lens, list(dict.fromkeys(e.sample for e in self.corpus.train)))

    def _learn_phrases(self) -> None:
        verifier, vocabulary, phrases = self.network, self.corpus.vocabulary, self.network.phrases
        for kind, words in enumerate(self.corpus.recipe.verifier.alternatives, 1):
            ids = [vocabulary.ids[word] for word in words.lower().split() if word in vocabulary.ids]
            verifier.alternatives[ids], phrases.alike[ids] = kind, min(ids, default=0)
        phrases.is_topic.copy_(verifier.is_content.bool() & (verifier.alternatives != 1))
        for part in batched(self._trusted(self.corpus.train), 1000):
            phrases.learn(Text.of([example.sentences for example in part], self.team.device))

    @staticmethod
    def _trusted(examples: Sequence[Example]) -> list[Example]:
        return [example for example in examples if example.sample.sentence_files]

    def _batches(self, examples: Sequence[Example]) -> Iterator[Batch]:
        return (
            self.corpus.batch(part, 0, self.team.device) for part in batched(_some(examples), 256)
        )

    def _measure_usual_chances(self) -> None:
        examples = self._trusted(self.corpus.in_main_style(self.corpus.train))
        total, count = torch.zeros(2, len(self.forms), device=self.team.device)
        for batch in self._batches(examples or self.corpus.train):
            marks = self.mentioned(batch.text)
            total += (self.network.mentions(batch.regions).sigmoid() * marks).sum(0)
            count += marks.sum(0)
        self.network.usual_chance.copy_(
            (total + 0.5) / (count + 1)
        )  # little known: hard to support

    def _calibrate_confidence(self) -> None:
        """Fit on held-out sentences with their own picture, a look-alike, and any other."""
        verifier, clues, labels = self.network, [], []
        held_out = {e.sample: e for e in self._trusted(self.corpus.val)}
        for batch in self._batches(list(held_out.values()) or self.corpus.val):
            support = verifier.support(verifier.mentions(batch.regions).sigmoid())
            own, whole = torch.arange(len(support), device=support.device), batch.regions.mean()
            read = verifier.reader(batch.text)
            look_alike = (whole @ whole.T).fill_diagonal_(-torch.inf).argmax(1)
            for rows, label in (
                (own, 1.0),
                (own, 1.0),
                (look_alike, 0.0),
                (own.roll(len(own) // 2), 0.0),
            ):
                clues.append(verifier.clues(batch.regions[rows], support[rows], batch.text, read))
                labels.append(torch.full_like(clues[-1][:, 0], label))
        verifier.calibration.copy_(logistic_regression(torch.cat(clues), torch.cat(labels)))

    def _learn_what_is_familiar(self) -> None:
        verifier, corpus, settings = self.network, self.corpus, self.corpus.recipe.verifier
        if settings.strangers:
            vectors = np.concatenate(
                [f.load() for f in corpus.reader.sentence_files(settings.strangers)]
            )
            verifier.strangers.copy_(torch.from_numpy(centred(vectors, corpus.text_centre)))
        # By file, since two data sets may share pictures and split them differently.
        seen, unseen = (
            {e.sample.files: e for e in part if not e.sample.text_only}
            for part in (corpus.train, corpus.val)
        )
        if not seen or not unseen:
            verifier.limits.copy_(torch.tensor([-1, 2]))  # nothing to judge by: never unsure
            return
        others = [example for files, example in seen.items() if files not in unseen] or list(
            seen.values()
        )
        wholes = torch.cat(
            [b.regions.values[:, 0, : verifier.features] for b in self._batches(others)]
        )
        verifier.prototypes.copy_(k_means(F.normalize(wholes), PROTOTYPES))
        likeness = torch.cat(
            [verifier.likeness(b.regions) for b in self._batches(list(unseen.values()))]
        )
        familiar, strange = likeness.unbind(1)
        least, most = familiar.quantile(ODDEST), (strange - familiar).quantile(1 - ODDEST)
        verifier.limits.copy_(torch.stack([least - settings.leeway, most + settings.leeway]))


def _some(examples: Sequence[Example]) -> Sequence[Example]:
    return examples[:: len(examples) // MOST_EXAMPLES + 1]
