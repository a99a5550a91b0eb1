"""Prose to sentences and words, and back, in any script."""

import unicodedata
from collections.abc import Iterator, Sequence

import regex

# Scripts written without spaces: each character is a token.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{UNSPACED}]]"
_NEVER_LAST = r"mr|mrs|ms|dr|prof|vs|cf|approx|fig|e\.g|i\.e|z\.b"
_MAYBE_LAST = r"st|mt|ave|blvd|rd|jr|sr|inc|ltd|etc|(?:\p{L}\.){1,4}\p{L}"
_OPENER = r"(?:The|There|This|That|These|Those|They|It|Its|He|She|His|Her|An?|In|On|One|No|Some)\b"

_TOKEN = regex.compile(
    rf"""(?i:{_NEVER_LAST}|{_MAYBE_LAST})\.(?!{_LETTER})
    | (?<={_LETTER})'[sS]\b
    | (?![\u200c\u200d\p{{M}}]){_LETTER}+(?:(?:[-/&]|'(?![sS]\b)|(?<=\d)[.,:](?=\d)){_LETTER}+)*
    | (?<!\S)[-.]\d+(?:\.\d+)?
    | [{UNSPACED}]\p{{M}}*
    | [,;:()%&<>=+±°℃℉×$€£#、，；：،؛]""",
    regex.VERBOSE | regex.V1,
)
_BOUNDARY = regex.compile(
    r"""(?=[.!?…。！？।۔؟։።\n])(?:  # said first, this lets the search skip most characters
    (?<![.!?…])[.!?…]++["'”’»)\]]*+(?=\s|$)
    | [。！？।۔؟։።]++[」』”）]*+
    | (?<=\p{Ll}{2})[.!?](?=\p{L})(?!(?:com|org|net|edu|gov|jpg|png)\b)  # a forgotten space
    | \n(?=[ \t]*+(?:\n|[-*•]|\d{1,2}[.)]\s|\p{Lu}[\w ]{0,30}:))  # blank line, list or label
    )""",
    regex.VERBOSE | regex.V1,
)
# Each is tried at a full stop, and matches where that stop is part of an abbreviation.
_ABBREVIATION = regex.compile(
    rf"""(?<=\b(?i:{_NEVER_LAST}))\.
    | (?<=\b(?i:{_MAYBE_LAST}))\.(?!\s+{_OPENER})
    | (?<=(?<!\S)\p{{Lu}})\.(?!\s+(?i:{_OPENER}))
    | (?<=\b(?i:no|nr))\.(?=\s+\d)
    | (?<=(?:^|\n)[ \t]{{0,8}}\d{{1,2}})\.""",
    regex.VERBOSE | regex.V1,
)
_LIST_MARK = regex.compile(r"^(?:[-*•]+(?!\d)|\d{1,2}[.)]\s)\s*")
_HAS_WORD = regex.compile(r"[\p{L}\p{N}]")
_NO_SPACE = regex.compile(
    rf" (?=[,;:)%°、，；：،؛]|'[sS]\b)|(?<=[($€£#、，；：]) "
    rf"|(?<=[{UNSPACED}]\p{{M}}*) (?=[{UNSPACED}])"
)
_SEPARATORS = frozenset(",;:&、，；：،؛")
FULL_STOPS = ".。।۔։።"
# English only. A sentence may repeat a grammar word, and cannot stop on a dangling one.
DANGLING_WORDS = frozenset("a an the and or but of its their".split())
GRAMMAR_WORDS = DANGLING_WORDS | frozenset(
    """
    am are as at be by for from has have he her his in is it on she that there they this to was
    were which with
    """.split()
)


def split_sentences(text: str) -> list[str]:
    """The sentences of `text`, each on one line and with its own end mark."""
    pieces = (_LIST_MARK.sub("", " ".join(piece.split())) for piece in _pieces(text))
    return [piece for piece in pieces if _HAS_WORD.search(piece)]


def _pieces(text: str) -> Iterator[str]:
    start = 0
    for boundary in _BOUNDARY.finditer(text):
        if not _ABBREVIATION.match(text, boundary.start()):
            yield text[start : boundary.end()]
            start = boundary.end()
    yield text[start:]


def tokenize(sentence: str) -> list[str]:
    """Words and inner punctuation, in their own case. End marks and quotes are dropped."""
    return _TOKEN.findall(unicodedata.normalize("NFC", sentence).replace("’", "'"))


def is_word(token: str) -> bool:
    return token.lower() != "'s" and _HAS_WORD.search(token) is not None


def count_words(text: str) -> int:
    return sum(map(is_word, tokenize(text)))


def detokenize(tokens: Sequence[str], full_stop: str = ".") -> str:
    """A finished sentence: spaced, with paired brackets, a capital and a full stop."""
    kept: list[str] = []
    for token in _without_lone_brackets(tokens):
        if token not in _SEPARATORS or (kept and kept[-1] not in _SEPARATORS):
            kept.append(token)
    if kept and kept[-1] in _SEPARATORS:
        kept.pop()
    if not kept:
        return ""
    text = _NO_SPACE.sub("", " ".join(kept))
    if kept[0].islower():  # "pH" and "iPhone" keep their spelling
        text = text[0].title() + text[1:]
    return text if text.endswith(full_stop) else text + full_stop


def _without_lone_brackets(tokens: Sequence[str]) -> list[str]:
    opened: list[int] = []
    lone: set[int] = set()
    for place, token in enumerate(tokens):
        if token == "(":
            opened.append(place)
        elif token == ")" and opened and opened[-1] < place - 1:
            opened.pop()
        elif token == ")":
            lone.update([place, opened.pop()] if opened else [place])
    lone.update(opened)
    return [token for place, token in enumerate(tokens) if place not in lone]


def is_finished(sentence: str) -> bool:
    return sentence.rstrip("\"'”’»)]」』").endswith(tuple(FULL_STOPS + "!?！？؟"))


def join_captions(captions: Sequence[str]) -> str:
    """Several one-sentence captions as a paragraph."""
    stripped = (caption.strip() for caption in captions)
    return " ".join(c if is_finished(c) else c + "." for c in stripped if c)


def content_key(word: str) -> str | None:
    """What two uses of one content word share ("horse", "Horses"); None for a grammar word."""
    word = word.lower()
    return None if word in GRAMMAR_WORDS or not is_word(word) else word.removesuffix("s")
