"""ParaCNN, by Yan, Hua and Robertson: convolutions over topics, then over each sentence's words.

Context pools the previous sentence's word embeddings (the paper's eq. 2), and earlier topics reach
a later one through the causal convolution alone, so all sentences train in parallel. Each sentence
has its own <bos> and <eos>. Unlike the paper we normalise v: a maximum of ReLUs is large in every
unit, and its first updates otherwise kill nearly all of the topic layer's input.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from parascribe.models.batch import Groups, Regions, TextBatch
from parascribe.models.interface import ModelOutput, ParagraphModel, State
from parascribe.models.layers import Attention, Linear
from parascribe.models.settings import NetworkSettings, Shape
from parascribe.models.stacks import ConvStack, RecurrentStack, Stack, TransformerStack


class ParaCNN(ParagraphModel):
    def __init__(self, settings: NetworkSettings, shape: Shape) -> None:
        super().__init__()
        width = settings.width
        self.context = settings.context
        self.regions = Linear(shape.features, width)
        self.embedding = nn.Embedding(shape.vocabulary, settings.embedding)
        self.word_input = Linear(settings.embedding, width)
        attends = settings.context == "self-attention"
        self.self_attention = Attention(width, settings.heads) if attends else None
        self.topic_input = Linear(2 * width, width)
        self.topics: Stack = (
            ConvStack(settings, width, settings.topic_layers)
            if settings.topics == "cnn"
            else RecurrentStack(settings, width)
        )
        self.words = _word_stack(settings)
        self.hidden = Linear(width, width)
        self.output = Linear(width, shape.vocabulary)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, regions: Regions, text: TextBatch) -> ModelOutput:
        picture, seen = self._look(regions)
        sentences = text.sentences
        words = self._embed(text.inputs)  # (T, W)
        context = self._pool(words, text).roll(1, 0) * (sentences.place > 0)[:, None]  # (S, W)
        inputs = self._topic_input(context, sentences.spread(picture))
        topics = self.topics(inputs, sentences, {}, sentences)
        rows = torch.cat([words, text.words.spread(topics).to(words.dtype)], -1)
        features = self._features(self.words(rows, text.words, seen, text.tokens_by_paragraph))
        return ModelOutput(self.output, features, topics)

    def start(self, regions: Regions) -> State:
        picture, seen = self._look(regions)
        caches = {f"topic/{name}": value for name, value in self.topics.start(picture).items()}
        return {"picture": picture, **seen, **caches}

    def next_sentence(self, paragraph: State, previous: TextBatch | None) -> tuple[State, State]:
        picture = paragraph["picture"]
        context = torch.zeros_like(picture)
        if previous is not None:
            context = self._pool(self._embed(previous.inputs), previous)
        caches = {k.removeprefix("topic/"): v for k, v in paragraph.items() if "topic/" in k}
        topic, caches = self.topics.step(self._topic_input(context, picture), caches)
        seen = {name: value for name, value in paragraph.items() if name.startswith("seen")}
        paragraph = paragraph | {f"topic/{name}": value for name, value in caches.items()}
        return paragraph, {"topic": topic, **seen, **self.words.start(topic)}

    def step(self, sentence: State, tokens: Tensor) -> tuple[Tensor, State]:
        rows = torch.cat([self._embed(tokens), sentence["topic"]], -1)
        hidden, caches = self.words.step(rows, sentence)
        return self.output(self._features(hidden)), sentence | caches

    def _look(self, regions: Regions) -> tuple[Tensor, State]:
        """The picture's vector v (B, W), and its regions as the word layers attend to them."""
        projected = self.regions(regions.values).relu() * regions.mask[..., None]
        picture = F.layer_norm(projected.amax(1).float(), projected.shape[-1:])
        return picture, self.words.look(projected, regions.mask)

    def _embed(self, tokens: Tensor) -> Tensor:
        return self.word_input(self.embedding(tokens))

    def _pool(self, inputs: Tensor, text: TextBatch) -> Tensor:
        """Each sentence's context (S, W), from its embedded inputs less the <bos>."""
        if self.context == "none":
            return inputs.new_zeros(len(text.words.sizes), inputs.shape[1])
        words, groups = inputs[text.words.place > 0], Groups(text.words.sizes - 1)
        if self.self_attention is not None and len(words):
            memory = groups.pad(self.self_attention.memory(words))
            readable = groups.mask | (groups.sizes == 0)[:, None]  # no row may be all masked
            words = self.self_attention(words, groups, memory, readable[:, None])
        return groups.mean(words)

    def _topic_input(self, context: Tensor, picture: Tensor) -> Tensor:
        return self.topic_input(torch.cat([context.to(picture.dtype), picture], -1)).relu()

    def _features(self, hidden: Tensor) -> Tensor:
        return self.hidden(self.dropout(hidden)).relu()


def _word_stack(settings: NetworkSettings) -> Stack:
    if settings.words == "transformer":
        return TransformerStack(settings)
    if settings.words == "rnn":
        return RecurrentStack(settings, 2 * settings.width)
    attends_after = (1, 3) if settings.visual_attention else ()  # the second and fourth layers
    return ConvStack(settings, 2 * settings.width, settings.word_layers, attends_after)
