"""Learning from corrections of the model's own drafts.

Good paragraphs alone teach a small model to copy detail that it cannot see. So the text that it
learns is its own, with the fewest changes, and where it went wrong it also unlearns the wrong token
(unlikelihood training, Welleck et al., 2020).
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from parascribe.core.distributed import Distributed
from parascribe.core.errors import ParascribeError
from parascribe.data.tokenizer import EOS, Tokenizer
from parascribe.data.verdicts import read_drafts
from parascribe.training.corpus import Batch, Corpus, Example
from parascribe.training.objectives import CrossEntropy, Figures

UNSEEN_WEIGHT = 0.8  # of a word that the corrector supplied: the model may not be able to see it
NEAR = 3  # an edit is about a mistake if one lies within this many tokens of its start


class Marked(NamedTuple):
    tokens: list[int]  # whole sentences
    is_false: np.ndarray  # for each token


def marked(text: str, tokenizer: Tokenizer) -> Marked:
    """From text with its false words in square brackets: "A [red] cup."."""
    plain = re.sub(r"[\[\]]", "", text)
    tokens = [token for sentence in tokenizer.encode_paragraph(plain) for token in sentence]
    # Only letters and digits are counted, since a tokeniser may change spaces and end marks.
    parts = enumerate(re.split(r"[\[\]]", text))
    inside = np.array([place % 2 for place, part in parts for c in part if c.isalnum()], bool)
    sizes = [sum(map(str.isalnum, tokenizer.pieces[token])) for token in tokens]
    own = np.split(inside, np.cumsum(sizes)[:-1])
    return Marked(tokens, np.array([part.any() for part in own]))


def drafts_of(corpus: Corpus) -> dict[int, list[Marked]]:
    """By example, the drafts that its text corrects."""
    path = Path(corpus.recipe.data.path)
    given = read_drafts(path)
    found = {
        example.number: [marked(draft, corpus.tokenizer) for draft in drafts]
        for example in (*corpus.train, *corpus.val)
        if (drafts := given.get((example.sample.id, example.text)))
    }
    if not found:
        raise ParascribeError(f"{path}: none of its rows has a draft")
    return found


class Correction(CrossEntropy):
    def __init__(self, network: nn.Module, dist: Distributed, corpus: Corpus) -> None:
        super().__init__(network, dist, by_sentence=False)
        self.drafts, self.unlikelihood = drafts_of(corpus), corpus.recipe.writer.unlikelihood

    def forward(self, batch: Batch) -> Figures:
        text = batch.text
        logs = self.network(batch.regions, text).logits.float().log_softmax(-1)
        weights, wrong = self._edits(batch.examples, logs)
        likely = logs.gather(1, text.targets[:, None])[:, 0]
        entropy = self.dist.mean(-weights * likely)
        unlikely = -(1 - logs[wrong[:, 0], wrong[:, 1]].exp()).clamp(min=1e-3).log()
        mistakes = self.dist.mean(unlikely, len(likely))
        loss = entropy + self.unlikelihood * mistakes
        return {"loss": loss, "cross_entropy": entropy, "unlikelihood": mistakes}

    def _edits(self, examples: Sequence[Example], logs: Tensor) -> tuple[Tensor, Tensor]:
        """(T,) each target's weight, and (mistakes, 2) the place and id of each wrong token."""
        weights, wrong, start = logs.new_ones(len(logs)), [], 0
        for example in examples:
            for draft in self.drafts.get(example.number, ()):
                for place, token in edits(draft, example.tokens.tolist()):
                    if token is None:
                        weights[start + place] = UNSEEN_WEIGHT
                    else:
                        wrong.append((start + place, token))
            start += len(example.tokens)
        return weights, torch.tensor(wrong, dtype=torch.long, device=logs.device).view(-1, 2)


def edits(draft: Marked, corrected: list[int]) -> Iterator[tuple[int, int | None]]:
    """Places in the corrected text: with the token by which the draft went wrong there, or with
    None where the corrector supplied a token that the draft did not have right anywhere."""
    known = {token for token, is_false in zip(*draft, strict=True) if not is_false}
    steps = SequenceMatcher(None, draft.tokens, corrected, autojunk=False).get_opcodes()
    for kind, old, old_end, new, new_end in steps:
        if kind != "equal":
            yield from ((i, None) for i in range(new, new_end) if corrected[i] not in known)
            is_mistake = draft.is_false[old : min(old_end, old + NEAR)].any()
            if (
                is_mistake
                and new < len(corrected)
                and draft.tokens[old] not in (corrected[new], EOS)
            ):
                yield new, draft.tokens[old]
