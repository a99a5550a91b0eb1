"""The COCO scorers' tokenisation: Penn Treebank tokens in lower case, less most punctuation.

Each caption is tokenised alone, and any line break is a space.
"""

import re
import unicodedata
from functools import lru_cache

_DELETED = frozenset(["`", "``", "'", "''", ".", "?", "!", ",", ":", ";", "-", "--", "..."])
_REWRITTEN = {
    "(": "-lrb-", ")": "-rrb-", "[": "-lsb-", "]": "-rsb-", "{": "-lcb-", "}": "-rcb-",
    "£": "#", "€": "$", "¢": "cents", "½": "1/2", "¼": "1/4", "¾": "3/4", "⅓": "1/3", "⅔": "2/3",
}  # fmt: skip
_PLAIN_MARKS = str.maketrans({
    "’": "'", "‘": "`", "“": '"', "”": '"', "«": '"', "»": '"', "–": "--", "—": "--", "…": "...",
    "\xad": "",
})  # fmt: skip
_TWO_WORDS = {"cannot": 3, "gonna": 3, "wanna": 3, "gotta": 3, "lemme": 3, "gimme": 3}

_ABBREVIATIONS = """
    mr mrs ms messrs dr drs prof profs sen sens rep reps gov govs lt col gen adm rev maj sgt cpl
    pvt capt st ste mt ft ave blvd rd pres lieut hon brig cmdr comdr pfc supt det atty attys mme
    mlle jr sr bros esq inc co cos corp ltd plc dept univ assn intl bldg sq rt tel est ext etc
    al seq vs cf ph jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed thu thurs
    fri ala ariz calif colo conn ct fla ga ind kan kans ky md mich minn mo mont neb nev okla
    penn tenn va vt wis wisc wyo alex wm jos
    """.split()
_CAPITALISED_ABBREVIATIONS = "Ark Del Ill La Mass Miss Ore Pa Tex Wash Az".split()
_NOT_PLAIN = {*_TWO_WORDS, *_ABBREVIATIONS, *map(str.lower, _CAPITALISED_ABBREVIATIONS)}
_BEFORE_A_NUMBER = frozenset("no nos fig figs ca art pp op prop".split())
_OPENERS = frozenset(
    """
    A About According Additionally After An As At But Earlier He Her Here However If In It Last
    Many More Mr. Ms. Now Once One Other Our She Since So Some Such That The Their Then There
    These They This We What When While Yet You
    """.split()
)

_LETTER = r"(?:[^\W\d_]|[\u0300-\u036f\u0900-\u0963])"
_ALNUM = r"(?:[^\W_½¼¾⅓⅔²³¹]|[\u0300-\u036f\u0900-\u0963])"
_CLITIC = r"'(?i:s|m|d|re|ve|ll)"
_PART = rf"(?:[dDoOlL]'{_ALNUM})?{_ALNUM}+"
# A lexer takes the longest of these; what a pattern looks ahead at (its group) counts too.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"</?[A-Za-z][\w:.-]*/?>",
        r"(?i:https?)://[^\s\"<>|()]*[^\s\"<>|.!?(){},-]",
        r"[A-Za-z0-9][^\s\"<>|()]*@(?:[^\s\"<>|().]+\.)*[^\s\"<>|().]+",
        r"[A-Za-z]*[A-MO-Za-mo-z](?=((?i:n't)))",
        r"(?i:n't)",
        rf"{_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)*(?=({_CLITIC})|)",
        rf"{_CLITIC}(?![A-Za-z])",
        r"'(?i:n'|n$|em|till?|cause|[2-9]0s|\d\d$)|(?i:[ldj]'|ol'|dunkin'|somethin'|y'(?=\w))",
        rf"[A-HJ-XZn]'{_LETTER}{{2,}}|{_LETTER}+[aeiouyAEIOUY]'[aeiouA-Z]{_LETTER}*",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        rf"{_PART}(?:[-_]{_PART})*(?=({_CLITIC})|)",
        r"[A-Za-z0-9][A-Za-z0-9.,]*(?:-(?:[A-Za-z](?:\.[A-Za-z])+\.|[A-Za-z0-9]+))+",
        r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}(?:/[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}){1,2}",
        r"\d{1,2}[-/]\d{1,2}[-/]\d{2,4}",
        r"[A-Z]+(?:[+&][A-Z]+)+|[A-Z]*\$|[#@][A-Za-z]+",
        rf"(?:(?i:{'|'.join(_ABBREVIATIONS)})|{'|'.join(_CAPITALISED_ABBREVIATIONS)})\.",
        r"[A-Za-z](?:\.[A-Za-z])*\.",
        rf"{_PART}(?:-{_PART})*\.(?=([,;:]))",
        r"[<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]](?![A-Za-z])",
        r"[?!]+|\.{3,}|-+|\*+|_+|#+|@+|''|``|<<|>>|.",
    )
]
_STOP_THEN_DIGIT = re.compile(r"\.\s+\d")
_WHOLE_THEN_FRACTION = re.compile(r"(?<!\S)(\d{1,4}) (\d{1,4}/\d{1,4})(?!\S)")


def tokenize(caption: str) -> str:
    """The tokens, joined by spaces."""
    caption = _plain(caption)
    chunks = caption.split()
    tokens = list(map(_tokenize_chunk, chunks))
    joined = " ".join(filter(None, tokens))
    if "." in joined or _STOP_THEN_DIGIT.search(caption):  # rare, so tested for first
        for place, (text, chunk, following) in enumerate(
            zip(tokens, chunks, [*chunks[1:], ""], strict=True)
        ):
            if text[-1:] == "." or text.removeprefix("-lrb- ") in _BEFORE_A_NUMBER:
                tokens[place] = _in_context(text, chunk, following)
        joined = " ".join(filter(None, tokens))
    return _WHOLE_THEN_FRACTION.sub("\\1\xa0\\2", joined) if "/" in joined else joined


def tokenize_alone(chunk: str) -> list[str] | None:
    """The tokens of text without spaces in it, or None if they depend on its neighbours."""
    chunk = _plain(chunk)
    tokens = _tokenize_chunk(chunk)
    may_keep_stop = chunk[-1:] == "." and tokens.removeprefix("-lrb- ") in _BEFORE_A_NUMBER
    return None if may_keep_stop or tokens[-1:] == "." or "/" in tokens else tokens.split()


def _plain(text: str) -> str:
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_MARKS)
    return text.replace("&amp;", "&")


def _in_context(tokens: str, chunk: str, following: str) -> str:
    """The two cases in which the next word decides whether a full stop stays."""
    if tokens[-1] != ".":
        return tokens + "." if chunk[-1] == "." and following[:1].isdigit() else tokens
    lone_letter = chunk[-1] == "." and len(tokens.rpartition(" ")[2]) == 2
    # A caption's end counts as an opener: in a file of captions, one nearly always follows.
    opens = not following or (following[0].isupper() and following.capitalize() in _OPENERS)
    return tokens[:-1] if lone_letter and opens else tokens


@lru_cache(maxsize=100_000)
def _tokenize_chunk(chunk: str) -> str:
    """Tokenise text without spaces in it. Most chunks are common words, hence the cache."""
    word = chunk.removesuffix(",").lower()
    if word.isascii() and word.isalpha() and word not in _TWO_WORDS:
        return word
    bare = chunk.removesuffix(".").lower()
    if len(bare) > 1 and bare.isascii() and bare.isalpha() and bare not in _NOT_PLAIN:
        return bare
    tokens, place = [], 0
    while place < len(chunk):
        end = min(len(chunk), place + 200)  # no real token is longer; keeps junk linear
        matches = filter(None, (pattern.match(chunk, place, end) for pattern in _PATTERNS))
        match = max(matches, key=lambda found: found.end(found.lastindex or 0))
        place = match.end()
        tokens += _finished(match[0].lower())
    return " ".join(tokens)


def _finished(token: str) -> list[str]:
    if token in _TWO_WORDS:
        return [token[: _TWO_WORDS[token]], token[_TWO_WORDS[token] :]]
    dots_or_dashes = not token.strip(".") or (len(token) < 5 and not token.strip("-"))
    unknown = not token.isprintable() or ord(token[0]) > 0xFFFF  # such as an emoji
    if token in _DELETED or token == '"' or dots_or_dashes or unknown:
        return []
    return [_REWRITTEN.get(token) or token.replace("(", "-lrb-").replace(")", "-rrb-")]
