"""The parts of a captioner that check its sentences, working together."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from parascribe.models.batch import Regions, TextBatch
from parascribe.verification.confidence import ConfidenceFeatures, ConfidenceModel
from parascribe.verification.discourse import DiscourseStats
from parascribe.verification.verifier import Verifier

# For a model without verdicts, these weigh a sentence's match, its words' support, its
# log-probability, unseen pairs and triples of words, and colours. They come from a logistic
# regression on 720 model-labelled sentences that an ungrounded PaG wrote about 60 COCO photos.
TRUTH_WEIGHTS = (0.44, 0.42, 0.12, -0.69, -0.51, -0.79)
TRUTH_BIAS = 1.74
BROKEN = 0.45  # the factor for each triple of tokens that nobody has written


@dataclass
class Checker:
    detector: nn.Module
    verifier: Verifier
    discourse: DiscourseStats
    confidence_model: ConfidenceModel | None

    def confidence(
        self, regions: Regions, logits: Tensor, text: TextBatch, log_probabilities: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The chance that each sentence is true, and its vector. `logits` are the detector's,
        and `log_probabilities` (T,) the network's."""
        features, read = self.features(regions, logits, text, log_probabilities)
        if self.confidence_model is not None:
            return self.confidence_model(features).sigmoid(), read
        likely, _, _, support, _, colours = text.words.sum(features.words).T
        match, pairs, triples, broken = features.sentences[:, :4].T
        plain = torch.stack([match, 2 * support, 2 * likely, pairs, triples, colours], 1)
        truth = (plain @ plain.new_tensor(TRUTH_WEIGHTS) + TRUTH_BIAS).sigmoid()
        return truth * BROKEN**broken, read

    def features(
        self, regions: Regions, logits: Tensor, text: TextBatch, log_probabilities: Tensor
    ) -> tuple[ConfidenceFeatures, Tensor]:
        verifier, tokens = self.verifier, text.targets
        support, read = verifier.support(logits.sigmoid()), verifier.reader(text)
        own, is_content = (text.tokens_by_paragraph.owner, tokens), verifier.is_content[tokens]
        words = [
            log_probabilities / 2,
            is_content * logits[own] / 4,
            is_content * logits[own].sigmoid(),
            support[own] / 2,
            is_content,
            verifier.is_colour[tokens].float(),
        ]
        clues = verifier.clues(regions, support, text, read)
        sentences = [
            verifier.match(clues),
            *verifier.ngrams.unseen(text).T,
            *(clues[:, :3] * clues.new_tensor([10, 10, 0.5])).T,
            text.words.sum(log_probabilities) / 4,
            text.words.sizes / 8,
        ]
        return ConfidenceFeatures(text, torch.stack(words, 1), torch.stack(sentences, 1)), read
