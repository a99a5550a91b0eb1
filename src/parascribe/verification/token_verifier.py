"""The pretrained decoder's verifier: the risk that each token of a sentence is false.

It is a probe. It reads the decoder's own hidden states and hesitation, so a drafted sentence needs
no second pass.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor, nn

from parascribe.data.tokenizer import BOS, EOS, Tokens
from parascribe.models.layers import Linear
from parascribe.models.llama import Forecast, Node
from parascribe.models.pretrained import PretrainedDecoder

LOOKAHEAD = 3  # a token's risk is read at it and the next two: "red" can be judged only at "hat"
SIGNALS, WIDTH = 9, 32
LEAST_LOG = -8.0  # of a token that the decoder did not foresee


class Claim(NamedTuple):
    """A sentence to verify, after the sentences in `context`."""

    root: Node
    context: Sequence[int]
    tokens: Tokens
    is_foreign: bool = False  # someone else wrote it, so the decoder's surprise means less


class Reading(NamedTuple):
    """A row for each token of some claims."""

    states: Tensor  # (T, taps * W)
    signals: Tensor  # (T, SIGNALS)
    is_last: Tensor  # (T,)


class Verdict(NamedTuple):
    """For each token of a claim."""

    risks: list[float]  # the log-odds that it is false
    forecasts: list[Forecast]  # what the decoder expected in its place


class TokenVerifier(nn.Module):
    calibration: Tensor  # slope and intercept, from a sentence's risk to the log-odds of its truth

    def __init__(self, states: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(states, affine=False, momentum=0.02)
        self.probe = Linear(states, WIDTH)
        self.signals = Linear(SIGNALS, WIDTH)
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

    @torch.no_grad()
    def verdicts(
        self, decoder: PretrainedDecoder, pictures: Sequence[Sequence[Claim]]
    ) -> list[list[Verdict]]:
        """For each picture's claims. The decoder reads them all in one pass."""
        _paths(decoder, [claim for claims in pictures for claim in claims])
        # A picture at a time, so that its result does not depend on the others.
        return [self._verdicts(decoder, claims) if claims else [] for claims in pictures]

    def _verdicts(self, decoder: PretrainedDecoder, claims: Sequence[Claim]) -> list[Verdict]:
        reading, forecasts = read_claims(decoder, claims)
        risks = self(reading).split([len(claim.tokens) for claim in claims])
        return list(map(Verdict, (own.tolist() for own in risks), forecasts))

    def confidence(self, risks: Sequence[float]) -> float:
        """The chance that a sentence with these tokens is true."""
        slope, intercept = self.calibration
        return float((slope * slope.new_tensor(risks).logsumexp(0) + intercept).sigmoid())


def claims_of(root: Node, tokens: Sequence[int], is_foreign: bool = False) -> list[Claim]:
    """Each sentence of a paragraph, after those before it."""
    ends = [place + 1 for place, token in enumerate(tokens) if token == EOS]
    return [
        Claim(root, tokens[:start], tuple(tokens[start:end]), is_foreign)
        for start, end in zip([0, *ends], ends, strict=False)
    ]


@torch.no_grad()
def read_claims(
    decoder: PretrainedDecoder, claims: Sequence[Claim]
) -> tuple[Reading, list[list[Forecast]]]:
    """What the verifier reads, and what the decoder expected in each token's place."""
    paths = _paths(decoder, claims)
    expected = iter(decoder.forecasts([node for nodes in paths for node in nodes[:-1]]))
    forecasts = [[next(expected) for _ in claim.tokens] for claim in claims]
    states = torch.stack([node.state for nodes in paths for node in nodes[1:]]).flatten(1)
    rows = []
    for claim, own in zip(claims, forecasts, strict=True):
        for token, (likeliest, spread) in zip(claim.tokens, own, strict=True):
            best = [likeliest.get(token, LEAST_LOG), *islice(likeliest.values(), 2)]
            rows.append([*best, spread, claim.is_foreign, not claim.context, token == EOS])
    logs, entropy, flags, is_last = states.new_tensor(rows).split([3, 1, 2, 1], 1)
    signals = torch.cat([logs.clamp(min=LEAST_LOG) / 2, 2 * logs.exp(), entropy / 2, flags], 1)
    return Reading(states, signals, is_last[:, 0].bool()), forecasts


def _paths(decoder: PretrainedDecoder, claims: Sequence[Claim]) -> list[list[Node]]:
    """For each claim, the node before its first token and each token's own."""
    whole = decoder.read([c.root for c in claims], [[BOS, *c.context, *c.tokens] for c in claims])
    return [nodes[len(claim.context) :] for claim, nodes in zip(claims, whole, strict=True)]
