"""PaG: predicts MEG's sentence codes from the picture alone, and decodes each.

The paper leaves the first code undefined; here it is zero. The predicted code is fed back, never
MEG's, which inference lacks.

A grounded PaG is our addition. The picture reaches the paper's decoder only through narrow states,
which lose rare things. So each word's logit also gets a detector's evidence for that word, as
strongly as the decoder's state asks for.
"""

import torch
from torch import Tensor

from parascribe.models.batch import Regions, TextBatch
from parascribe.models.detector import Grounding
from parascribe.models.interface import ModelOutput, ParagraphModel, State
from parascribe.models.layers import Linear
from parascribe.models.meg import SentenceDecoder, SentenceRNN
from parascribe.models.settings import NetworkSettings, Shape


class PaG(ParagraphModel):
    def __init__(self, settings: NetworkSettings, shape: Shape) -> None:
        super().__init__()
        self.sentence_rnn = SentenceRNN(shape.features, settings.width)
        self.code = Linear(settings.width, settings.width)
        self.decoder = SentenceDecoder(settings, shape)
        self.grounding = Grounding(shape) if settings.grounded else None
        if settings.grounded:
            self.gate = Linear(settings.width, 1)
            torch.nn.init.constant_(self.gate.bias, 0.7)

    def forward(self, regions: Regions, text: TextBatch) -> ModelOutput:
        codes = self.codes(regions, text.sentences.mask.shape[1])
        output = self.decoder(regions, text.sentences.unpad(codes), text)
        if self.grounding is not None:
            gate = self.gate(output.features)
            evidence = self.grounding.evidence(regions).to(gate.dtype)
            output.steering = gate * text.tokens_by_paragraph.spread(evidence)
        return output

    def codes(self, regions: Regions, sentences: int) -> Tensor:
        """The predicted codes of the first sentences, (B, sentences, Z)."""
        plan, codes = self._first_plan(regions), []
        for _ in range(sentences):
            plan = self._next_plan(plan)
            codes.append(plan["code"])
        return torch.stack(codes, 1)

    def start(self, regions: Regions) -> State:
        seen = {"regions": regions.values, "mask": regions.mask}
        if self.grounding is not None:
            seen["evidence"] = self.grounding.evidence(regions)
        return {**self._first_plan(regions), **seen, "keys": self.decoder.pool.keys(regions.values)}

    def next_sentence(self, paragraph: State, previous: TextBatch | None) -> tuple[State, State]:
        plan = self._next_plan(paragraph)
        regions = Regions(plan["regions"], plan["mask"])
        sentence = self.decoder.start(regions, plan["keys"], plan["code"])
        return plan, sentence | {name: plan[name] for name in plan.keys() & {"evidence"}}

    def step(self, sentence: State, tokens: Tensor) -> tuple[Tensor, State]:
        features, sentence = self.decoder.advance(sentence, tokens)
        logits = self.decoder.output(features)
        if self.grounding is not None:
            logits = torch.addcmul(logits, self.gate(features), sentence["evidence"])
        return logits, sentence

    def _first_plan(self, regions: Regions) -> State:
        hidden, cell = self.sentence_rnn.start(regions)
        return {"hidden": hidden, "cell": cell, "code": torch.zeros_like(hidden)}

    def _next_plan(self, plan: State) -> State:
        hidden, cell = self.sentence_rnn.read(plan["code"], plan["hidden"], plan["cell"])
        return {**plan, "hidden": hidden, "cell": cell, "code": self.code(hidden).tanh()}
