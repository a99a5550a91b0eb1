"""CHAIR (Rohrbach et al., 2018): COCO objects that a text names, and its picture does not have.

CHAIRi is the share of mentions that are such, and CHAIRs the share of texts with at least one.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from parascribe.metrics.ids import Lexicon, Texts

_LINES = Path(__file__).with_name("coco_objects.txt").read_text("utf-8").splitlines()
_GROUPS = [re.split(r"[:,] ", line.rstrip(":")) for line in _LINES if not line.startswith("#")]
OBJECTS = [group[0] for group in _GROUPS]
OBJECT_OF = {name: number for number, group in enumerate(_GROUPS) for name in group}
_NONE = -1
_YOUNG = "bird cat dog horse sheep cow elephant bear zebra giraffe animal cub".split()
# Two words that are read as one: a "hot dog" is no dog, and a "baby elephant" no person.
_PAIRS = {
    **{name: number for name, number in OBJECT_OF.items() if " " in name},
    **{f"{age} {kind}": OBJECT_OF.get(kind, _NONE) for age in ("baby", "adult") for kind in _YOUNG},
    **{f"passenger {kind}": OBJECT_OF[kind] for kind in ("jet", "train")},
    "train track": _NONE,
}
_IRREGULAR = {
    "man": "men", "child": "children", "goose": "geese", "mouse": "mice", "ox": "oxen",
    "knife": "knives", "calf": "calves", "thief": "thieves", "y": "ies", "bus": "busses",
}  # fmt: skip
_TOKEN = re.compile(r"\w+(?:[-/]\w+)*|\S")


def _plurals(word: str) -> Iterator[str]:
    yield word + "s"
    if word.endswith(("s", "x", "ch", "sh", "o")):
        yield word + "es"
    yield from (word.removesuffix(a) + b for a, b in _IRREGULAR.items() if word.endswith(a))


_WORDS = ["", *sorted({word for name in (*OBJECT_OF, *_PAIRS) for word in name.split()})]
_SINGULAR = {word: word for word in _WORDS} | {
    p: word for word in _WORDS[1:] for p in _plurals(word)
}


def named_objects(chunks: Texts, spellings: Sequence[str]) -> Texts:
    """Each text's mentions, as indices of OBJECTS. `chunks` are its words with their marks."""
    lexicon = Lexicon()
    lexicon.encode([_WORDS])
    texts = lexicon.encode_by_word(chunks, spellings, _singulars)
    places = np.flatnonzero(texts.ids)  # of the words that matter
    words, owners = texts.ids[places], texts.starts.searchsorted(places, "right") - 1
    objects = np.array([OBJECT_OF.get(word, _NONE) for word in _WORDS], np.int32)[words]
    taken = -1
    for at in np.flatnonzero((np.diff(places) == 1) & (np.diff(owners) == 0)).tolist():
        pair = f"{_WORDS[words[at]]} {_WORDS[words[at + 1]]}"
        if at > taken and pair in _PAIRS:
            objects[at], objects[at + 1], taken = _PAIRS[pair], _NONE, at + 1
    toilets = np.zeros(len(texts.starts), bool)
    toilets[owners[words == lexicon["toilet"]]] = True
    objects[(words == lexicon["seat"]) & toilets[owners]] = _NONE  # that seat is no chair
    named = objects != _NONE
    return Texts(objects[named], places[named].searchsorted(texts.starts))


def _singulars(chunk: str) -> list[str]:
    """With "" for other words and for marks, which keep their neighbours from making a pair."""
    tokens = [chunk] if chunk.isalpha() else _TOKEN.findall(chunk)
    return [_SINGULAR.get(token.lower(), "") for token in tokens]


def as_table(objects: Texts) -> np.ndarray:
    """(texts, 80): whether each text names each object."""
    table = np.zeros((len(objects.starts) - 1, len(OBJECTS)), bool)
    table[objects.owners(), objects.ids] = True
    return table


def invented_objects(mentions: Texts, present: np.ndarray) -> Texts:
    """The mentions that `present` (texts, 80) does not bear out."""
    absent = np.flatnonzero(~present[mentions.owners(), mentions.ids])
    return Texts(mentions.ids[absent], absent.searchsorted(mentions.starts))
