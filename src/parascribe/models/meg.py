"""MEG, the paragraph autoencoder of Nguyen and Fernando, and the decoder that PaG inherits."""

import torch
from torch import Tensor, nn

from parascribe.models.batch import Groups, Regions, TextBatch
from parascribe.models.interface import ModelOutput, State
from parascribe.models.layers import AttentionPool, Linear
from parascribe.models.lstm import LSTM
from parascribe.models.settings import NetworkSettings, Shape


class SentenceRNN(nn.Module):
    """The sentence-level LSTM: it starts from the picture, and reads each sentence's code."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.pool = AttentionPool(features, width)
        self.first = Linear(features, width)
        self.lstm = LSTM(width, width)

    def start(self, regions: Regions) -> tuple[Tensor, Tensor]:
        hidden = self.first(self.pool(regions)).tanh()
        return hidden, torch.zeros_like(hidden)

    def read(self, code: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        return self.lstm.advance(self.lstm.input(code), hidden, cell)


class SentenceDecoder(nn.Module):
    """Writes a sentence from its code z and the regions that z attends to."""

    def __init__(self, settings: NetworkSettings, shape: Shape) -> None:
        super().__init__()
        width = settings.width
        self.embedding = nn.Embedding(shape.vocabulary, settings.embedding)
        self.pool = AttentionPool(shape.features, width, query=width)
        self.first = Linear(shape.features, width)
        self.lstm = LSTM(settings.embedding, width, fixed=width)
        self.hidden = Linear(width, width)
        self.output = Linear(width, shape.vocabulary)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, regions: Regions, codes: Tensor, text: TextBatch) -> ModelOutput:
        keys = self.pool.keys(regions.values)
        seen = text.sentences.unpad(self.pool.ask(regions, keys, text.sentences.pad(codes)))
        words = self.dropout(self.embedding(text.inputs))
        hidden = self.lstm(words, text.words, self.first(seen).tanh(), fixed=codes)  # (T, H)
        features = self.hidden(self.dropout(hidden)).relu()
        return ModelOutput(self.output, features, codes)

    def start(self, regions: Regions, keys: Tensor, codes: Tensor) -> State:
        hidden = self.first(self.pool.ask(regions, keys, codes[:, None])[:, 0]).tanh()
        return {"hidden": hidden, "cell": torch.zeros_like(hidden), "code": self.lstm.fixed(codes)}

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        features, state = self.advance(state, tokens)
        return self.output(features), state

    def advance(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """A step up to the output layer."""
        drive = self.lstm.input(self.embedding(tokens)) + state["code"]
        hidden, cell = self.lstm.advance(drive, state["hidden"], state["cell"])
        return self.hidden(hidden).relu(), {**state, "hidden": hidden, "cell": cell}


class MEG(nn.Module):
    def __init__(self, settings: NetworkSettings, shape: Shape) -> None:
        super().__init__()
        self.reader = LSTM(settings.embedding, settings.width)
        self.sentence_rnn = SentenceRNN(shape.features, settings.width)
        self.code = Linear(2 * settings.width, settings.width)
        self.decoder = SentenceDecoder(settings, shape)

    def forward(self, regions: Regions, text: TextBatch) -> ModelOutput:
        return self.decoder(regions, self.encode(regions, text), text)

    def encode(self, regions: Regions, text: TextBatch) -> Tensor:
        """Each sentence's code z, (S, Z)."""
        read = text.sentences.pad(self.read_sentences(text))
        return text.sentences.unpad(self.codes(self.sentence_rnn.start(regions)[0], read))

    def read_sentences(self, text: TextBatch) -> Tensor:
        """e, (S, H): the reader's state at each sentence's last word. It needs no picture."""
        words = Groups(text.words.sizes - 1)
        states = self.reader(self.decoder.embedding(text.targets[~text.is_last]), words)
        return states.index_select(0, words.starts + words.sizes - 1)

    def codes(self, hidden: Tensor, read: Tensor) -> Tensor:
        """From g_0 (B, H) and e (B, M, H) to z (B, M, Z)."""
        cell, codes = torch.zeros_like(hidden), list[Tensor]()
        for sentence in read.unbind(1):
            if codes:
                hidden, cell = self.sentence_rnn.read(codes[-1], hidden, cell)
            codes.append(self.code(torch.cat([sentence, hidden], -1)).tanh())
        return torch.stack(codes, 1)
