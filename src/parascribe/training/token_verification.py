"""Training a pretrained decoder's verifier on marked drafts, and rewarding the decoder with it.

The verifier learns before the decoder does. Once the decoder has learnt a draft's correction, its
states and its hesitation give the mistakes away, as they never will for a new picture.
"""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from parascribe.core.distributed import Distributed
from parascribe.data.tokenizer import EOS, Tokens
from parascribe.data.verdicts import read_verdicts
from parascribe.generation.drafting import Candidate
from parascribe.models.batch import Regions
from parascribe.models.pretrained import PretrainedDecoder
from parascribe.training.corpus import Batch, Corpus, Example
from parascribe.training.corrections import Marked, drafts_of, marked
from parascribe.training.objectives import Figures, Objective
from parascribe.training.sources import Sample
from parascribe.verification.guided import ERROR, MOST_NEWS
from parascribe.verification.paragraph import Paragraph
from parascribe.verification.token_verifier import (
    Claim,
    Reading,
    TokenVerifier,
    Verdict,
    claims_of,
    read_claims,
)

TOKEN_WEIGHT = 0.5  # of knowing which word is false, beside knowing which sentence is


class TokenVerification(Objective):
    network: TokenVerifier

    def __init__(
        self, verifier: TokenVerifier, decoder: PretrainedDecoder, dist: Distributed, corpus: Corpus
    ) -> None:
        super().__init__(verifier, dist)
        self.corpus, self.drafts, self.decoders = corpus, drafts_of(corpus), [decoder]  # not saved
        path = corpus.recipe.verifier.verdicts
        self.verdicts = read_verdicts(Path(path)) if path else {}
        self._read: dict[int, tuple[Reading, Tensor]] = {}  # 0.4 MB for each draft

    def forward(self, batch: Batch) -> Figures:
        tokens, is_false, sentences, has_false = self._risks(batch.examples)
        loss = F.binary_cross_entropy_with_logits
        total = loss(sentences, has_false, reduction="sum")
        total = total + TOKEN_WEIGHT * loss(tokens, is_false, reduction="sum")
        return {"loss": self.dist.mean(total, len(sentences))}

    @torch.no_grad()
    def calibrate(self) -> None:
        """On the validation drafts, as the finished decoder reads them."""
        self._read.clear()
        found = [self.eval()._risks([e])[2:] for e in self.corpus.val if e.number in self.drafts]
        if found and len((is_false := torch.cat([own for _, own in found]).cpu()).unique()) > 1:
            risks = torch.cat([own for own, _ in found]).cpu()
            fit = LogisticRegression().fit(risks[:, None], 1 - is_false)
            self.network.calibration.copy_(torch.tensor([fit.coef_[0, 0], fit.intercept_[0]]))

    def _risks(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Each token's risk and whether it is false, and the same for each sentence."""
        readings, labels = zip(*map(self._reading, examples), strict=True)
        states, signals, is_last = map(torch.cat, zip(*readings, strict=True))
        risks, is_false = self.network(Reading(states.float(), signals, is_last)), torch.cat(labels)
        sizes = is_last.nonzero()[:, 0].diff(prepend=is_last.new_full((1,), -1, dtype=torch.long))
        sentences = torch.stack([own.logsumexp(0) for own in risks.split(sizes.tolist())])
        has_false = torch.stack([own.max() for own in is_false.split(sizes.tolist())])
        return risks, is_false, sentences, has_false

    def _reading(self, example: Example) -> tuple[Reading, Tensor]:
        if example.number not in self._read:
            sample, (decoder,) = example.sample, self.decoders
            # A text that corrects no draft is taken to be true.
            whole = Marked(example.tokens[:-1].tolist(), np.zeros(len(example.tokens) - 1, bool))
            texts = [(draft, False) for draft in self.drafts.get(example.number, [whole])]
            if not example.first_sentence:
                for text, is_true in self.verdicts.get(sample.id, {}).items():
                    plain = is_true or "[" in text
                    texts.append((marked(text if plain else f"[{text}]", decoder.tokenizer), True))
            regions = Regions.stack([self.corpus.regions(sample)], self.dist.device)
            (root,) = decoder.prefixed(regions).roots
            claims = [c for own, foreign in texts for c in claims_of(root, own.tokens, foreign)]
            reading = read_claims(decoder, claims)[0]
            labels = reading.signals.new_tensor(np.concatenate([own.is_false for own, _ in texts]))
            self._read[example.number] = reading._replace(states=reading.states.half()), labels
        return self._read[example.number]


class VerifiedWorth:
    """SCST's `verified` reward: what guided decoding would make of each sentence, summed.

    New content earns and likely errors cost, so saying nothing earns nothing. The verifier reads a
    copy of the decoder that does not learn, or the decoder could fool it by its states alone.
    """

    def __init__(self, verifier: TokenVerifier, decoder: PretrainedDecoder) -> None:
        self.verifier = verifier.eval()
        shared = {id(part): part for part in (decoder.base, decoder.tokenizer)}
        self.decoder = deepcopy(decoder, shared)

    @torch.no_grad()
    def __call__(
        self, paragraphs: Sequence[Sequence[Tokens]], samples: Sequence[Sample], regions: Regions
    ) -> np.ndarray:
        """`regions` has a row for each distinct sample in turn."""
        roots = [root.new_root() for root in self.decoder.prefixed(regions).roots]
        claims = [
            claims_of(
                roots[row * len(roots) // len(samples)],
                [i for ids in sentences for i in (*(i for i in ids if i != EOS), EOS)],
            )
            for row, sentences in enumerate(paragraphs)
        ]
        verdicts = self.verifier.verdicts(self.decoder, claims)
        return np.array(list(map(self._worth, claims, verdicts)))

    def _worth(self, claims: Sequence[Claim], verdicts: Sequence[Verdict]) -> float:
        said, total = Paragraph(), 0.0
        for claim, verdict in zip(claims, verdicts, strict=True):
            text = self.decoder.tokenizer.decode(claim.tokens)
            total += min(said.news(text), MOST_NEWS) * said.admits(text)
            total -= ERROR * (1 - self.verifier.confidence(verdict.risks))
            said.add(Candidate(text))
        return total
