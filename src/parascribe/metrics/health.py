"""Faults of text that n-gram scores do not see. Each figure but `words` is a share, 0 to 1."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from parascribe.data.text import DANGLING_WORDS, content_key, split_sentences
from parascribe.metrics.hashing import mix
from parascribe.metrics.ids import Lexicon

_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation.replace("'", "") + "“”…。", " "))
_END = "."  # of a sentence; no word has a full stop in it
_PLAIN_CHUNK = re.compile(r"""(?:"?'?[A-Za-z][A-Za-z'’"-]*)?[,;.]?""")
_key = lru_cache(maxsize=100_000)(content_key)


def health(paragraphs: Sequence[str]) -> dict[str, float]:
    """
    distinct  paragraphs that differ from every earlier one
    repeats   word trigrams that their paragraph already had
    echo      sentences that use a content word twice
    dangling  sentences that stop on an article, a conjunction or "of"
    words     the mean length
    """
    uses = Counter(unicodedata.normalize("NFC", text) for text in paragraphs)
    texts, chunks, lexicon = list(uses), Lexicon(), Lexicon()
    # A line break can end a sentence, so such a text stays one chunk, and is read as a whole.
    split = chunks.encode([text] if "\n" in text else text.split() for text in texts)
    marked = lexicon.encode_by_word(split, chunks.words, _words_alone, lambda i: _words(texts[i]))
    is_word = marked.ids != lexicon[_END]
    words, owners = marked.ids[is_word], marked.owners()[is_word]
    sentences = ((~is_word).cumsum()[is_word] + owners).astype(np.int64)  # a number for each word's
    weights = np.array(list(uses.values()))[owners]

    last = np.diff(sentences, append=-1) != 0
    dangles = np.array([word in DANGLING_WORDS for word in lexicon.words])[words]
    keys = Lexicon()
    key_of = np.array([keys[key] if (key := _key(word)) else -1 for word in lexicon.words])[words]
    content = np.sort((sentences * len(keys) + key_of)[key_of >= 0])
    echoes = np.zeros(sentences.max(initial=0) + 1, bool)
    echoes[content[1:][content[1:] == content[:-1]] // max(1, len(keys))] = True

    within = np.flatnonzero(owners[2:] == owners[:-2])
    trigrams = mix(np.uint64(0), owners[within].astype(np.uint64))  # hashed with their text
    for offset in range(3):
        trigrams = mix(trigrams, words[within + offset].astype(np.uint64))
    order = trigrams.argsort()
    repeated = within[order[1:][trigrams[order[1:]] == trigrams[order[:-1]]]]

    count = max(1, int(weights[last].sum()))
    return {
        "distinct": len({" ".join(text.lower().split()) for text in texts}) / len(paragraphs),
        "repeats": int(weights[repeated].sum()) / max(1, int(weights[within].sum())),
        "echo": int(weights[last & echoes[sentences]].sum()) / count,
        "dangling": int(weights[last & dangles].sum()) / count,
        "words": int(weights.sum()) / len(paragraphs),
    }


def _words(text: str) -> list[str]:
    sentences = (sentence.lower().translate(_PUNCTUATION) for sentence in split_sentences(text))
    return f" {_END} ".join(sentences).split()


@lru_cache(maxsize=100_000)
def _words_alone(chunk: str) -> tuple[str, ...] | None:
    """A chunk's part of `_words`, or None if it may be an abbreviation or a list's mark."""
    if not _PLAIN_CHUNK.fullmatch(chunk):
        return None
    words = tuple(chunk.lower().translate(_PUNCTUATION).split())
    if chunk[-1] != ".":
        return words
    return (*words, _END) if not words or len(split_sentences(f"{chunk} x")) == 2 else None
