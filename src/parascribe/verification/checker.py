"""Verifying: from anyone's sentences about a picture to the chance that each is true."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from parascribe.data.tokenizer import BOS, EOS, Tokenizer, Tokens
from parascribe.generation.drafting import Candidate
from parascribe.models.batch import Regions, TextBatch
from parascribe.models.detector import Detected
from parascribe.models.interface import ParagraphModel, State, select
from parascribe.verification.colours import PATCH_FEATURES, ColourBinder, ColouredThings
from parascribe.verification.confidence import ConfidenceFeatures, ConfidenceModel
from parascribe.verification.verifier import Verifier

SENTENCES_PER_DRAFT = 8
VERIFIED_TOGETHER = 2  # pictures, whose sentences then stay in a CPU's cache

# For a model without verdicts, these weigh a sentence's match, its words' support, its
# log-probability, unseen pairs and triples of words, and colours. They come from a logistic
# regression on 720 model-labelled sentences that an ungrounded PaG wrote about 60 COCO photos.
TRUTH_WEIGHTS = (0.44, 0.42, 0.12, -0.69, -0.51, -0.79)
TRUTH_BIAS = 1.74
BROKEN = 0.45  # the factor for each triple of tokens that nobody has written


@dataclass
class Verified:
    """One picture's candidates, with their confidences set."""

    candidates: list[Candidate]
    vectors: np.ndarray  # (candidates, D) unit vectors of what each says
    chances: np.ndarray  # (C,) that a paragraph about the picture has each word


@dataclass
class Checker:
    network: ParagraphModel
    tokenizer: Tokenizer
    detector: nn.Module
    verifier: Verifier
    confidence_model: ConfidenceModel | None
    binder: ColourBinder | None = None

    @cached_property
    def things(self) -> ColouredThings:
        return ColouredThings(self.tokenizer, self.verifier.is_colour.cpu().numpy())

    @torch.no_grad()
    def detect(self, regions: Regions, patches: Sequence[np.ndarray] = ()) -> Detected:
        logits = self.detector(regions)
        support = self.verifier.support(logits.sigmoid())
        detail = Regions.stack(patches, logits.device) if patches and self.binder else None
        return Detected(regions.values, regions.mask, logits, support, detail)

    @torch.no_grad()
    def verify(self, seen: Detected, candidates: Sequence[Sequence[Candidate]]) -> list[Verified]:
        """At least one candidate for each picture. A word that the tokeniser lacks claims nothing
        that the detector can check, and counts against a sentence only as unusual wording."""
        found: list[Verified] = []
        size = VERIFIED_TOGETHER if seen.logits.is_cpu else len(seen)
        for rows in torch.arange(len(seen)).split(size):
            own = [candidates[row] for row in rows]
            features, fixed, read = self.features(seen[rows], own)
            learnt = self.confidence_model
            values = iter((fixed if learnt is None else learnt(features).sigmoid()).tolist())
            vectors = np.split(read.cpu().numpy(), np.cumsum(list(map(len, own)))[:-1])
            scored = ([replace(c, confidence=next(values)) for c in some] for some in own)
            found += map(Verified, scored, vectors, seen.logits[rows].sigmoid().cpu().numpy())
        return found

    @torch.no_grad()
    def features(
        self, seen: Detected, candidates: Sequence[Sequence[Candidate]]
    ) -> tuple[ConfidenceFeatures, Tensor, Tensor]:
        """What a confidence model reads, the confidences without one, and sentence vectors."""
        verifier, logits = self.verifier, seen.logits
        tokens = [[candidate.tokens(self.tokenizer) for candidate in own] for own in candidates]
        text, values = TextBatch.of(tokens, logits.device), []
        for row, own in enumerate(candidates):
            traces = [candidate.trace_in(self.tokenizer) for candidate in own]
            foreign = [ids for ids, trace in zip(tokens[row], traces, strict=True) if not trace]
            again = iter(self._read(seen, row, foreign))
            for trace in traces:
                values += trace.log_probabilities if trace else next(again)
        logs, read = logits.new_tensor(values), verifier.reader(text)
        at = text.tokens_by_paragraph.owner, text.targets
        is_content = verifier.is_content[text.targets]
        words = [
            logs / 2,
            is_content * logits[at] / 4,
            is_content * logits[at].sigmoid(),
            seen.support[at] / 2,
            is_content,
            verifier.is_colour[text.targets].float(),
        ]
        if self.binder is not None:
            words += self._in_detail(seen, text).T
        clues = verifier.clues(seen, seen.support, text, read)
        match, unseen = verifier.match(clues), verifier.ngrams.unseen(text)
        sums = text.words.sum(torch.stack([seen.support[at], logs, words[-1]], 1))
        plain = torch.cat([match[:, None], sums[:, :2], unseen[:, :2], sums[:, 2:]], 1)
        fixed = (plain @ plain.new_tensor(TRUTH_WEIGHTS) + TRUTH_BIAS).sigmoid()
        sentences = [
            match,
            *unseen.T,
            *(clues[:, :3] * clues.new_tensor([10, 10, 0.5])).T,
            sums[:, 1] / 4,
            text.words.sizes / 8,
        ]
        stacked = torch.stack(words, 1), torch.stack(sentences, 1)
        return ConfidenceFeatures(text, *stacked), fixed * BROKEN ** unseen[:, 2], read

    def _in_detail(self, seen: Detected, text: TextBatch) -> Tensor:
        """Zeros without patches: an index keeps only regions."""
        if self.binder is None or seen.patches is None:
            return seen.logits.new_zeros(len(text.targets), PATCH_FEATURES)
        vectors = self.detector.get_parameter("vectors")
        return self.binder.features(seen, seen.patches, vectors, text, self.things)

    def _read(self, seen: Detected, row: int, sentences: list[Tokens]) -> list[list[float]]:
        """Each token's log-probability, as if its sentence were drawn at its likeliest place."""
        if not sentences:
            return []
        text, empty = (TextBatch.of([own], seen.logits.device) for own in (sentences, [[EOS]]))
        tokens = text.words.pad(text.targets)  # (S, N)
        best = seen.logits.new_full(tokens.shape, -torch.inf)
        paragraph = self.network.start(seen[torch.tensor([row])])
        for place in range(SENTENCES_PER_DRAFT):
            paragraph, start = self.network.next_sentence(paragraph, empty if place else None)
            logs = self._read_from(start, tokens, best.sum(1))
            best = torch.where((logs.sum(1) > best.sum(1))[:, None], logs, best)
        return [own[: len(ids)] for own, ids in zip(best.tolist(), sentences, strict=True)]

    def _read_from(self, state: State, tokens: Tensor, bars: Tensor) -> Tensor:
        """(S, N) log-probabilities. Sentences that begin alike are computed once, and each is read
        only until its sum has fallen to its bar."""
        logs, size = bars.new_zeros(tokens.shape), len(self.tokenizer)
        rows = torch.arange(len(tokens), device=tokens.device)
        branches, last = torch.zeros_like(rows), tokens.new_tensor([BOS])
        for place in range(tokens.shape[1]):
            logits, state = self.network.step(state, last)
            words = tokens[rows, place]
            logs[rows, place] = logits.log_softmax(-1, torch.float)[branches, words]
            going = (words != EOS) & (logs[rows].sum(1) > bars[rows])
            if not going.any():
                break
            steps, branches = (branches * size + words)[going].unique(return_inverse=True)
            rows, state, last = rows[going], select(state, steps // size), steps % size
        return logs
