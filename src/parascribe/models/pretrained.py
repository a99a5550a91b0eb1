"""A pretrained decoder: SmolVLM's language model, frozen, with adapters for the text alone.

The regions are the picture's image tokens. No adapter touches them or the prompt, so training
never passes back through that prefix. The lowest quarter of the layers has no adapters either.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.data.subwords import Subwords
from parascribe.data.tokenizer import BOS, EOS
from parascribe.models.batch import Regions, TextBatch
from parascribe.models.interface import ModelOutput, ParagraphModel, State
from parascribe.models.layers import Linear
from parascribe.models.llama import Forecast, Llama, LlamaConfig, Node
from parascribe.models.lora import LoRA

AROUND, END = "<fake_token_around_image>", "<end_of_utterance>"
PROMPT = "Describe this image."
LIKELIEST = 32  # tokens that a forecast keeps


@dataclass
class Prefixed(Regions):
    """Regions that the language model has read."""

    roots: list[Node]

    def __getitem__(self, rows: Tensor) -> "Prefixed":
        return Prefixed(self.values[rows], self.mask[rows], [self.roots[i] for i in rows.tolist()])


class Cursor(list[Node]):
    """Where each row has got to. It is selected as a state's tensors are."""

    def index_select(self, _: int, rows: Tensor) -> "Cursor":
        return Cursor(self[row] for row in rows.tolist())


class PretrainedDecoder(ParagraphModel):
    ends_paragraphs = True

    def __init__(self, tokenizer: Subwords, rank: int) -> None:
        super().__init__()
        self.tokenizer, self.precision = tokenizer, "auto"
        self.config = config = LlamaConfig.read(tokenizer.folder)
        self.lora = LoRA(range(config.layers // 4, config.layers), config.products, rank)
        # The layers whose states the verifier reads, besides the last.
        self.taps = sorted({config.layers * eighths // 8 for eighths in (3, 4, 5, 6)})
        self.stop = Linear(config.width, 1)  # whether a full stop ends its sentence
        torch.nn.init.zeros_(self.stop.weight)
        torch.nn.init.constant_(self.stop.bias, 5.0)
        self.colon, self.full_stop, self.end = tokenizer.template(":", ".", END)

    @cached_property
    def base(self) -> Llama:
        """Loaded on first use, when the device and the precision are settled."""
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            return Llama(
                self.tokenizer.folder, self.config, self.precision, self.stop.weight.device
            )

    def prefixed(self, regions: Regions) -> Prefixed:
        if isinstance(regions, Prefixed):
            return regions

        def embedded(*parts: str) -> Tensor:
            return self.base.embedding[self.tokenizer.template(*parts)].float()

        prefixes = []
        for values, mask in zip(regions.values, regions.mask, strict=True):
            parts = [embedded("<|im_start|>", "User:")]
            for picture in values[mask].split(self.config.image_tokens):
                parts += [embedded(AROUND, "<global-img>"), picture, embedded(AROUND)]
            prefixes.append(torch.cat([*parts, embedded(PROMPT, END, "\nAssistant")]))
        return Prefixed(regions.values, regions.mask, self.base.start(prefixes))

    def inputs(self, after: Node, tokens: Sequence[int]) -> list[int]:
        """Our ids as the language model reads them. It has no marks around a sentence but the
        colon before its answer, and full stops."""
        ids = [self.full_stop if token in (BOS, EOS) else token for token in tokens]
        return [self.colon, *ids[1:]] if after.is_root and ids else ids

    def logits(self, features: Tensor) -> Tensor:
        """(T, W) to (T, C). <eos> is a final full stop or, in place of a sentence, the end."""
        logits = self.base.output(features)[:, : len(self.tokenizer)]
        stop, dot = self.stop(features / 8)[:, 0].float(), logits[:, self.full_stop]
        eos = torch.logaddexp(dot + F.logsigmoid(stop), logits[:, self.end])
        changed = torch.stack([eos, dot + F.logsigmoid(-stop), torch.full_like(eos, -1e4)], 1)
        ids = torch.tensor([EOS, self.full_stop, self.end], device=logits.device)
        return logits.index_copy(1, ids, changed)

    def read(self, starts: Sequence[Node], tokens: Sequence[Sequence[int]]) -> list[list[Node]]:
        return self.base.read(starts, list(map(self.inputs, starts, tokens)), self.lora, self.taps)

    def forward(self, regions: Regions, text: TextBatch) -> ModelOutput:
        roots = [root.new_root() for root in self.prefixed(regions).roots]
        read = self.read(roots, _rows(text, text.inputs))
        features = torch.stack([node.state for nodes in read for node in nodes])[:, -1]
        return ModelOutput(self.logits, features, features[text.words.starts])

    def start(self, regions: Regions) -> State:
        return {"nodes": Cursor(self.prefixed(regions).roots)}

    def next_sentence(self, paragraph: State, previous: TextBatch | None) -> tuple[State, State]:
        if previous is not None:
            rows = _rows(previous, previous.targets)
            said = [[BOS, *(i for i in ids if i != EOS)] if ids else [] for ids in rows]
            read = zip(paragraph["nodes"], self.read(paragraph["nodes"], said), strict=True)
            paragraph = {"nodes": Cursor([start, *nodes][-1] for start, nodes in read)}
        return paragraph, paragraph

    def step(self, sentence: State, tokens: Tensor) -> tuple[Tensor, State]:
        nodes = Cursor(node for (node,) in self.read(sentence["nodes"], tokens[:, None].tolist()))
        return self._foresee(nodes), {"nodes": nodes}

    def forecasts(self, nodes: Sequence[Node]) -> list[Forecast]:
        if new := [node for node in dict.fromkeys(nodes) if node.number not in node.tree.forecasts]:
            self._foresee(new)
        return [tree.forecasts[number] for tree, number in nodes]

    def _foresee(self, nodes: Sequence[Node]) -> Tensor:
        """(N, C) logits. Their gist is kept, so that the verifier needs no output layer."""
        logits = self.logits(torch.stack([node.state[-1] for node in nodes]))
        logs = logits.log_softmax(-1)
        best, entropies = logs.topk(LIKELIEST), -torch.linalg.vecdot(logs.exp(), logs)
        rows = zip(best.indices.tolist(), best.values.tolist(), entropies.tolist(), strict=True)
        for (tree, number), (ids, values, entropy) in zip(nodes, rows, strict=True):
            tree.forecasts[number] = Forecast(dict(zip(ids, values, strict=True)), entropy)
        return logits


def _rows(text: TextBatch, tokens: Tensor) -> list[list[int]]:
    return [part.tolist() for part in tokens.split(text.tokens_by_paragraph.sizes.tolist())]
