"""Training a word detector on which words each text has."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from parascribe.core.distributed import Distributed
from parascribe.core.streams import batched
from parascribe.data.tokenizer import Tokenizer
from parascribe.models.batch import TextBatch
from parascribe.models.detector import VECTOR_LENGTH, Grounding
from parascribe.training.corpus import Batch, Corpus, Example, spread
from parascribe.training.objectives import Figures, Objective

RIDGE = 2.0


class Mentions:
    def __init__(self, tokenizer: Tokenizer, dist: Distributed) -> None:
        self.dist, self.forms = dist, torch.tensor(tokenizer.forms, device=dist.device)
        self.is_content = self.forms.new_tensor(tokenizer.is_content)

    def __call__(self, text: TextBatch) -> Tensor:
        """(B, C) whether each paragraph has each content word, in the singular or the plural."""
        marks = torch.zeros(len(text.sentences.sizes), len(self.forms), device=self.dist.device)
        marks[text.tokens_by_paragraph.owner[:, None], self.forms[text.targets]] = 1
        return marks * self.is_content

    def usual(self, examples: Sequence[Example]) -> Tensor:
        """(C,) the logit of each word's plain frequency."""
        texts = TextBatch.of([example.sentences for example in spread(examples)], self.dist.device)
        return self(texts).mean(0).logit(1e-4)

    def loss(self, logits: Tensor, text: TextBatch) -> Tensor:
        losses = F.binary_cross_entropy_with_logits(logits, self(text), reduction="none")
        return self.dist.mean(losses.sum(1))


class Detection(Objective):
    network: Grounding

    def __init__(self, network: Grounding, dist: Distributed, corpus: Corpus) -> None:
        super().__init__(network, dist)
        self.corpus, self.mentions = corpus, Mentions(corpus.tokenizer, dist)

    @torch.no_grad()
    def begin(self) -> None:
        network, corpus = self.network, self.corpus
        network.is_content.copy_(self.mentions.is_content)
        network.usual.copy_(self.mentions.usual(corpus.in_main_style(corpus.train)))
        new = ~network.vectors.any(1)  # a model that is being fine-tuned knows the others
        vectors = VECTOR_LENGTH * word_vectors(corpus).to(self.dist.device)
        network.vectors[new, : vectors.shape[1]] = vectors[new]

    def forward(self, batch: Batch) -> Figures:
        return {"loss": self.mentions.loss(self.network(batch.regions), batch.text)}


def word_vectors(corpus: Corpus) -> Tensor:
    """(C, D) what each word adds to a sentence's vector, by ridge regression. This is a better
    guide to pictures than the vector of the word alone."""
    samples = dict.fromkeys(e.sample for e in corpus.train if e.sample.sentence_files)
    files = dict(pair for s in samples for pair in zip(s.sentences, s.sentence_files, strict=True))
    size = len(corpus.tokenizer)
    together, totals = RIDGE * torch.eye(size), torch.zeros(size, corpus.feature_width)
    for sentences in batched(files, 2048):
        bags = torch.zeros(len(sentences), size)
        for bag, sentence in zip(bags, sentences, strict=True):
            bag[corpus.tokenizer.encode(sentence)] = 1
        vectors = corpus.centred_text(np.concatenate([files[s].load() for s in sentences]))
        words = bags.T.to_sparse()
        together += words @ bags
        totals += words @ torch.from_numpy(vectors)
    return F.normalize(torch.linalg.solve(together, totals))
