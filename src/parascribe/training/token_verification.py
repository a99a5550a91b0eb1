"""Training a pretrained decoder's verifier on marked drafts, and rewarding the decoder with it.

The verifier learns before the decoder does. Once the decoder has learnt a draft's correction, its
states and its hesitation give the mistakes away, as they never will for a new picture.
"""

from collections.abc import Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from parascribe.captioners.folders import BUNDLED
from parascribe.captioners.trained import Encoded, Model
from parascribe.core.distributed import Distributed
from parascribe.data.tokenizer import EOS, Tokens
from parascribe.data.verdicts import read_verdicts
from parascribe.generation.drafting import Candidate
from parascribe.models.batch import Regions
from parascribe.models.llama import Node
from parascribe.models.pretrained import PretrainedDecoder
from parascribe.training.corpus import Batch, Corpus, Example
from parascribe.training.corrections import Marked, drafts_of, marked
from parascribe.training.objectives import Figures, Objective
from parascribe.training.settings import VisionSettings
from parascribe.training.sources import Sample, SampleReader
from parascribe.verification.guided import ERROR, MOST_NEWS
from parascribe.verification.paragraph import Paragraph
from parascribe.verification.token_verifier import (
    Claim,
    Reading,
    SecondOpinion,
    TokenVerifier,
    read_claims,
)

TOKEN_WEIGHT = 0.5  # of knowing which word is false, beside knowing which sentence is


class Opinions:
    """The bundled model's view of each picture of a run."""

    def __init__(self, corpus: Corpus, dist: Distributed) -> None:
        self.model = Model(BUNDLED, str(dist.device))
        spec = self.model.captioner.settings.encoder
        assert spec is not None
        vision = VisionSettings(encoder=spec.name, revision=spec.revision, grid=spec.grid)
        reader = SampleReader(corpus.recipe.model_copy(update={"vision": vision}), dist)
        self.files = {(s.source, s.id): s.files for s in reader.read(["train", "val"])}

    def of(self, sample: Sample) -> SecondOpinion:
        regions = [file.load() for file in self.files[sample.source, sample.id]]
        return self.model.opinions([Encoded(regions)])[0]


def _claims(
    root: Node, tokens: Sequence[int], opinion: SecondOpinion, foreign: bool
) -> list[Claim]:
    ends = [place + 1 for place, token in enumerate(tokens) if token == EOS]
    return [
        Claim(root, tokens[:start], tuple(tokens[start:end]), opinion, foreign)
        for start, end in zip([0, *ends], ends, strict=False)
    ]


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

    @cached_property
    def opinions(self) -> Opinions:
        return Opinions(self.corpus, self.dist)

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
            (root,), opinion = decoder.prefixed(regions).roots, self.opinions.of(sample)
            claims = [
                c for own, foreign in texts for c in _claims(root, own.tokens, opinion, foreign)
            ]
            reading = read_claims(decoder, claims)[0]
            labels = reading.signals.new_tensor(np.concatenate([own.is_false for own, _ in texts]))
            self._read[example.number] = reading._replace(states=reading.states.half()), labels
        return self._read[example.number]


class VerifiedWorth:
    """SCST's `verified` reward: what guided decoding would make of each sentence, summed.

    New content earns and likely errors cost, so saying nothing earns nothing. The verifier reads a
    copy of the decoder that does not learn, or the decoder could fool it by its states alone.
    """

    def __init__(
        self, verifier: TokenVerifier, decoder: PretrainedDecoder, dist: Distributed, corpus: Corpus
    ) -> None:
        self.verifier, self.opinions = verifier.eval(), Opinions(corpus, dist)
        shared = {id(part): part for part in (decoder.base, decoder.tokenizer)}
        self.decoder = deepcopy(decoder, shared)

    @torch.no_grad()
    def __call__(
        self, paragraphs: Sequence[Sequence[Tokens]], samples: Sequence[Sample], regions: Regions
    ) -> np.ndarray:
        """`regions` has a row for each distinct sample in turn."""
        roots, copies = self.decoder.prefixed(regions).roots, len(samples) // len(regions)
        views = [
            (r.new_root(), self.opinions.of(s))
            for r, s in zip(roots, samples[::copies], strict=True)
        ]
        return np.array([self._worth(p, *views[row // copies]) for row, p in enumerate(paragraphs)])

    def _worth(self, sentences: Sequence[Tokens], root: Node, opinion: SecondOpinion) -> float:
        tokens = [i for ids in sentences for i in (*(i for i in ids if i != EOS), EOS)]
        claims = _claims(root, tokens, opinion, foreign=False)
        risks = self.verifier(read_claims(self.decoder, claims)[0])
        said, total = Paragraph(), 0.0
        for claim, own in zip(claims, risks.split([len(c.tokens) for c in claims]), strict=True):
            text = self.decoder.tokenizer.decode(claim.tokens)
            total += min(said.news(text), MOST_NEWS) * said.admits(text)
            total -= ERROR * (1 - self.verifier.confidence(own))
            said.add(Candidate(text))
        return total
