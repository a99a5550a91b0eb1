"""The pretrained decoder's verifier: the risk that each token of a sentence is false.

It is a probe. It reads the decoder's own hidden states and hesitation, so a drafted sentence needs
no second pass, and sets them beside the opinion of another model that saw the picture.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from parascribe.data.tokenizer import BOS, EOS, Tokenizer, Tokens
from parascribe.models.layers import Linear
from parascribe.models.llama import Node
from parascribe.models.pretrained import PretrainedDecoder

LOOKAHEAD = 3  # a token's risk is read at it and the next two: "red" can be judged only at "hat"
HESITATIONS, OPINIONS = 7, 6
WIDTH = 32


@dataclass
class SecondOpinion:
    """What the bundled model makes of a picture."""

    chances: Mapping[str, float] = field(default_factory=dict)  # of each word that it knows
    confidences: Callable[[Sequence[str]], Sequence[float]] = lambda texts: [0.5] * len(texts)


class Claim(NamedTuple):
    """A sentence to verify, after the sentences in `context`."""

    root: Node
    context: Sequence[int]
    tokens: Tokens
    opinion: SecondOpinion
    is_foreign: bool = False  # another model wrote it, so the decoder's surprise means less


class Reading(NamedTuple):
    """A row for each token of some claims."""

    states: Tensor  # (T, taps * W)
    signals: Tensor  # (T, HESITATIONS + OPINIONS)
    is_last: Tensor  # (T,)

    @property
    def regrets(self) -> Tensor:
        """(T,) how far each token's log-probability is below that of the decoder's first choice."""
        return 2 * (self.signals[:, 1] - self.signals[:, 0])


class TokenVerifier(nn.Module):
    calibration: Tensor  # slope and intercept, from a sentence's risk to the log-odds of its truth

    def __init__(self, states: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(states, affine=False, momentum=0.02)
        self.probe = Linear(states, WIDTH)
        self.signals = Linear(HESITATIONS + OPINIONS, WIDTH)
        self.window = Linear(LOOKAHEAD * WIDTH, WIDTH)
        self.risk = Linear(WIDTH + LOOKAHEAD * WIDTH, 1)
        self.register_buffer("calibration", torch.tensor([-1.0, 0.0]))

    def forward(self, reading: Reading) -> Tensor:
        """(T,) the log-odds that each token is false."""
        states = self.norm(reading.states) / 4
        own = self.probe(states) + self.signals(reading.signals)
        at, parts = torch.arange(len(own), device=own.device), []
        for _ in range(LOOKAHEAD):
            parts.append(own[at])
            at = at + ~reading.is_last[at]
        window = torch.cat(parts, 1)
        return self.risk(torch.cat([window, self.window(window).relu()], 1))[:, 0].float() - 3

    def confidence(self, risks: Tensor) -> float:
        """The chance that a sentence with these tokens is true."""
        slope, intercept = self.calibration
        return float((slope * risks.logsumexp(0) + intercept).sigmoid())


@torch.no_grad()
def read_ahead(decoder: PretrainedDecoder, claims: Sequence[Claim]) -> list[list[Node]]:
    """For each claim, the node before its first token and each token's own."""
    whole = decoder.read([c.root for c in claims], [[BOS, *c.context, *c.tokens] for c in claims])
    return [nodes[len(claim.context) :] for claim, nodes in zip(claims, whole, strict=True)]


@torch.no_grad()
def read_claims(decoder: PretrainedDecoder, claims: Sequence[Claim]) -> tuple[Reading, Tensor]:
    """What the verifier reads of one picture's claims, and (T,) the decoder's chance of a full
    stop in each token's place."""
    paths = read_ahead(decoder, claims)
    before = [node for nodes in paths for node in nodes[:-1]]
    rows = {node: row for row, node in enumerate(dict.fromkeys(before))}
    states = torch.stack([node.state for nodes in paths for node in nodes[1:]]).flatten(1)
    tokens = torch.tensor([i for claim in claims for i in claim.tokens], device=states.device)
    at = tokens.new_tensor([rows[node] for node in before])
    logs = decoder.logits(torch.stack([node.state[-1] for node in rows])).log_softmax(-1)
    entropy = -(logs.exp() * logs).sum(-1, keepdim=True)
    best = torch.cat([logs[at, tokens, None], logs.topk(2).values[at]], 1)
    signals = [hesitations(best, entropy[at]), opinions(decoder.tokenizer, claims).to(logs.device)]
    return Reading(states, torch.cat(signals, 1), tokens == EOS), logs[at, EOS].exp()


def hesitations(best: Tensor, entropy: Tensor) -> Tensor:
    """`best` (T, 3): the log-probabilities of the token and of the two likeliest in its place."""
    return torch.cat([best.clamp(min=-8) / 2, 2 * best.exp(), entropy / 2], 1)


def opinions(tokenizer: Tokenizer, claims: Sequence[Claim]) -> Tensor:
    """(T, OPINIONS)"""
    texts, rows = [tokenizer.decode(claim.tokens) for claim in claims], []
    for claim, confidence in zip(claims, claims[0].opinion.confidences(texts), strict=True):
        sentence = [_logit(confidence) / 2, claim.is_foreign, not claim.context]
        for word in _words(tokenizer, claim.tokens):
            chance = claim.opinion.chances.get(word.replace("grey", "gray"))
            own = [0.0] * 3 if chance is None else [1, 2 * chance, _logit(chance) / 3]
            rows.append([*own, *sentence])
    return torch.tensor(rows, dtype=torch.float)


def _words(tokenizer: Tokenizer, tokens: Tokens) -> list[str]:
    """The whole word that each token is part of."""
    pieces = [tokenizer.pieces[token].lower() for token in tokens]
    words = []
    for place, piece in enumerate(pieces):
        start = re.findall("[a-z]*$", "".join(pieces[:place]))[0] * piece.isalpha()
        rest = re.findall("^[a-z]*", "".join(pieces[place + 1 :]))[0]
        words.append(start + piece.strip() + rest if piece.strip().isalpha() else "")
    return words


def _logit(chance: float) -> float:
    return math.log((chance + 1e-3) / (1 - chance + 1e-3))
