"""Writing one sentence for each row: greedily, by sampling, or by beam search."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.data.vocabulary import BOS, EOS, PAD
from parascribe.decoding.options import DecodingOptions
from parascribe.decoding.rules import Rule, Written
from parascribe.models.interface import ParagraphModel, State, select


@dataclass
class SentenceSearch:
    network: ParagraphModel
    rules: Sequence[Rule]
    options: DecodingOptions

    def write(self, state: State, written: Written, draws: Tensor | None) -> tuple[Tensor, Tensor]:
        """Tokens (rows, cap + 1), ending in <eos> unless cut off at the cap, then <pad>; and
        each token's log-probability, which after a beam search is its sentence's mean.

        `draws` (rows, cap) are the uniform numbers that sampling uses.
        """
        shape = len(written.current), self.options.max_sentence_tokens + 1
        tokens = written.current.new_full(shape, PAD)
        if self.options.method == "beam":
            return tokens, self._beam(state, written, tokens)[:, None].expand(shape)
        return tokens, self._one_path(state, written, draws, tokens)

    def _scores(self, state: State, written: Written) -> tuple[Tensor, Tensor, State]:
        """The next token's log-probabilities after the rules and before them, and the new state."""
        last = F.pad(written.current[:, -1:], (1, 0), value=BOS)[:, -1]
        logits, state = self.network.step(state, last)
        plain = logits.log_softmax(-1, torch.float)
        scores = plain.clone()
        for rule in self.rules:
            rule(scores, written)
        return scores, plain, state

    def _one_path(
        self, state: State, written: Written, draws: Tensor | None, out: Tensor
    ) -> Tensor:
        rows = torch.arange(len(out), device=out.device)
        logs = torch.zeros(out.shape, device=out.device)
        for place in range(self.options.max_sentence_tokens):
            scores, plain, state = self._scores(state, written)
            if draws is None:
                tokens = scores.max(-1).indices
            else:
                cumulative = scores.div_(self.options.temperature).softmax(-1).cumsum_(-1)
                marks = draws[rows, place, None] * cumulative[:, -1:]
                tokens = torch.searchsorted(cumulative, marks)[:, 0]
            logs[rows, place] = plain.gather(1, tokens[:, None])[:, 0]
            out[rows, place] = tokens
            written = written.then(tokens)
            going = (tokens != EOS).nonzero()[:, 0]
            if not len(going):
                break
            if len(going) < len(rows):  # finished rows cost nothing more
                rows, state, written = rows[going], select(state, going), written.select(going)
        return logs

    def _beam(self, state: State, written: Written, out: Tensor) -> Tensor:
        """Keeps the finished sentence with the best log-probability per token, and returns that."""
        beams = self.options.beams
        rows = torch.arange(len(out), device=out.device)
        totals = torch.zeros(len(out), 1, device=out.device)  # (rows, hypotheses)
        best = torch.full((len(out),), -torch.inf, device=out.device)
        ended = torch.zeros_like(rows)
        for place in range(self.options.max_sentence_tokens):
            scores, _, state = self._scores(state, written)
            size, width = scores.shape[1], totals.shape[1]
            options = totals[:, :, None] + scores.view(len(rows), width, size)
            # A hypothesis may end only where <eos> is among the row's best continuations.
            bar = options.flatten(1).topk(min(beams, width * size)).values[:, -1:]
            ends = options[:, :, EOS].masked_fill(options[:, :, EOS] < bar, -torch.inf)
            ended[rows] += ends.isfinite().sum(1)
            value, which = (ends / (place + 1)).max(1)
            better = value > best[rows]
            first = torch.arange(len(rows), device=out.device) * width
            best[rows[better]] = value[better]
            out[rows[better], :place] = written.current[(first + which)[better]]
            out[rows[better], place] = EOS

            options[:, :, EOS] = -torch.inf
            totals, chosen = options.flatten(1).topk(min(beams, width * size))
            going = ended[rows] < beams
            if not going.any():
                return best
            parents = (first[:, None] + chosen // size)[going].flatten()
            state = select(state, parents)
            written = written.select(parents).then((chosen % size)[going].flatten())
            rows, totals = rows[going], totals[going]
        unfinished = best[rows].isinf()
        out[rows[unfinished], :-1] = written.current[:: totals.shape[1]][unfinished]
        return best
