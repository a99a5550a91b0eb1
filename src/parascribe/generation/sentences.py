"""Writing one sentence for each row: greedily, by sampling, or by beam search."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.data.tokenizer import BOS, EOS, PAD, Tokens
from parascribe.generation.options import DecodingOptions
from parascribe.generation.rules import Rule, Written
from parascribe.models.interface import ParagraphModel, State, select

GOLDEN = 0.618034  # its multiples give each branch a draw of its own


@dataclass
class Paths:
    """Of samples that came out the same, only the first is filled in."""

    tokens: Tensor  # (samples, cap + 1) ending in <eos> unless cut off at the cap, then <pad>
    log_probabilities: Tensor  # (samples, cap + 1) before the rules; beam search leaves 0
    counts: Tensor  # (samples,)

    def sentences(self, rows: int) -> list[list[Tokens]]:
        """Each row's distinct sentences, the commonest first."""
        order = self.counts.view(rows, -1).sort(descending=True, stable=True).indices.tolist()
        drawn = self.tokens.unflatten(0, (rows, -1)).tolist()
        return [
            [tuple(own[i][: own[i].index(PAD)]) for i in places if own[i][0] != PAD]
            for own, places in zip(drawn, order, strict=True)
        ]


@dataclass
class SentenceSearch:
    network: ParagraphModel
    rules: Sequence[Rule]
    options: DecodingOptions
    greedy_alone: bool = False  # a sample that has parted from the others goes on greedily

    def write(self, state: State, written: Written, draws: Tensor | None, copies: int = 1) -> Paths:
        """`copies` sentences for each row, or by beam search one. `draws` (rows, cap) are the
        uniform numbers that sampling uses. Samples that have begun alike are computed once."""
        cap, device = self.options.max_sentence_tokens, written.current.device
        size = len(written.current) * copies
        tokens = written.current.new_full((size, cap + 1), PAD)
        out = Paths(tokens, tokens.new_zeros(tokens.shape, dtype=torch.float), tokens[:, 0] * 0)
        if self.options.method == "beam":
            self._beam(state, written, out.tokens)
            out.counts += 1
            return out
        firsts = torch.arange(0, size, copies, device=device)  # each branch's first sample
        counts, logs = torch.full_like(firsts, copies), out.log_probabilities[firsts]
        for place in range(cap):
            scores, plain, state = self._scores(state, written)
            if draws is None:
                parents, tokens = torch.arange(len(scores), device=device), scores.max(-1).indices
            else:
                if self.greedy_alone:
                    is_worse = scores < scores.amax(-1, keepdim=True)
                    scores.masked_fill_(is_worse & (counts[:, None] == 1), -torch.inf)
                chances = scores.div_(self.options.temperature).softmax(-1)
                own = draws[firsts // copies, place] + GOLDEN * (firsts % copies)
                parents, tokens, ranks, counts = _share_out(chances, counts, own - own.ceil() + 1)
                firsts, logs = firsts[parents] + ranks, logs[parents]
            logs[:, place] = plain[parents, tokens]
            written = written.select(parents).then(tokens)
            out.tokens[firsts, : place + 1] = written.current
            out.log_probabilities[firsts], out.counts[firsts] = logs, counts
            going = (tokens != EOS).nonzero()[:, 0]  # finished branches cost nothing more
            if not len(going):
                break
            state, written = select(state, parents[going]), written.select(going)
            firsts, counts, logs = firsts[going], counts[going], logs[going]
        return out

    def _scores(self, state: State, written: Written) -> tuple[Tensor, Tensor, State]:
        """The next token's log-probabilities after the rules and before them, and the new state."""
        last = F.pad(written.current[:, -1:], (1, 0), value=BOS)[:, -1]
        logits, state = self.network.step(state, last)
        plain = logits.log_softmax(-1, torch.float)
        scores = plain.clone()
        for rule in self.rules:
            rule(scores, written)
        return scores, plain, state

    def _beam(self, state: State, written: Written, out: Tensor) -> None:
        """Keeps the finished sentence with the best log-probability per token."""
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
                return
            parents = (first[:, None] + chosen // size)[going].flatten()
            state = select(state, parents)
            written = written.select(parents).then((chosen % size)[going].flatten())
            rows, totals = rows[going], totals[going]
        unfinished = best[rows].isinf()
        out[rows[unfinished], :-1] = written.current[:: totals.shape[1]][unfinished]


def _share_out(
    chances: Tensor, counts: Tensor, draws: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Divide each branch's samples among the next words, at even steps so that none that is likely
    is missed. For each new branch: its parent, word, first sample among the parent's, and size."""
    cumulative, ranks = chances.cumsum_(-1), torch.arange(int(counts.max()), device=counts.device)
    marks = ((ranks + draws[:, None]) / counts[:, None]).clamp(max=1) * cumulative[:, -1:]
    words = torch.searchsorted(cumulative, marks)
    is_new = (words != F.pad(words[:, :-1], (1, 0), value=-1)) & (ranks < counts[:, None])
    parents, firsts = is_new.nonzero(as_tuple=True)
    ends = torch.where(firsts.roll(-1) > 0, firsts.roll(-1), counts[parents])
    return parents, words[parents, firsts], firsts, ends - firsts
