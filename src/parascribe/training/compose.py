"""Labelling pictures that have no text, with sentences borrowed from text that has no pictures."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from parascribe.core.errors import UsageError
from parascribe.core.progress import track
from parascribe.data.text import join_captions, split_sentences
from parascribe.data.tokenizer import UNK, Tokenizer
from parascribe.training.consensus import Consensus
from parascribe.training.sources import Sample
from parascribe.vision.space import RegionSpace, centred, unit

NEIGHBOURS = 40
LONGEST_SENTENCE = 16  # tokens; a longer one says too much that is true of its own picture alone
MATCH_WEIGHT = 0.4  # of a sentence's cosine to the picture, beside its agreement with the others


def compose(
    samples: Sequence[Sample],
    space: RegionSpace,
    sentence_vectors: Callable[[Sample], np.ndarray],
    tokenizer: Tokenizer,
) -> list[Sample]:
    """Give each sample without a text a paragraph made from those nearest to its picture."""
    unlabelled = [sample for sample in samples if not sample.texts]
    if not unlabelled:
        return list(samples)
    donors = [sample for sample in samples if sample.text_only and sample.split == "train"]
    if not donors or space.centre is None:
        raise UsageError("composing paragraphs needs a data set of text without pictures")
    vectors = [sentence_vectors(donor).astype(np.float16) for donor in donors]
    wholes = unit(np.stack([part.mean(0, dtype=np.float32) for part in vectors]))
    texts = [[s for text in donor.texts for s in split_sentences(text)] for donor in donors]
    tokens = [[tokenizer.encode(sentence) for sentence in text] for text in texts]

    def paragraph(picture: np.ndarray) -> str:
        nearest = np.argsort(wholes @ -picture, kind="stable")[:NEIGHBOURS]
        pool = [(voter, d, k) for voter, d in enumerate(nearest) for k in range(len(texts[d]))]
        sentences = [tokens[d][k] for _, d, k in pool]
        match = np.concatenate([vectors[d] for d in nearest]).astype(np.float32) @ picture
        merit = MATCH_WEIGHT * match - np.array(
            [UNK in s or len(s) > LONGEST_SENTENCE for s in sentences]
        )
        wanted = np.median([sum(map(tokenizer.count_words, tokens[d])) for d in nearest])
        consensus = Consensus(sentences, [voter for voter, _, _ in pool], tokenizer)
        chosen: list[int] = []
        while (
            len(chosen) < len(pool)
            and sum(tokenizer.count_words(sentences[i]) for i in chosen) < wanted
        ):
            chosen.append(int((consensus.gains() + merit).argmax()))
            consensus.take(chosen[-1])
            merit[chosen[-1]] = -np.inf
        chosen.sort(key=lambda index: pool[index][2] > 0)  # an opening sentence goes first
        return join_captions([texts[pool[i][1]][pool[i][2]] for i in chosen])

    composed = [
        replace(sample, texts=(paragraph(centred(sample.files[0].load(), space.centre)[0]),))
        for sample in track(unlabelled, "Composing paragraphs", len(unlabelled))
    ]
    return [sample for sample in samples if sample.texts] + composed
