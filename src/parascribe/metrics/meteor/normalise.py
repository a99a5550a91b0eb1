"""METEOR's own normalisation, which it applies on top of the COCO tokens."""

import re

# The letters that METEOR knows: ASCII, Latin and Cyrillic.
_LETTER = "A-Za-zÀ-ÖØ-öø-ž\u0400-\u0527\ua640-\ua66e\ua67e-\ua697\u1d00-\u1d7f"
_ALNUM = "0-9" + _LETTER
_PLAIN_MARKS = str.maketrans({"‘": "'", "’": "'", "`": "'", "“": '"', "”": '"', "–": "-"})
_KEEP_THEIR_STOP = frozenset(["v", "vs", "rev"])
_OTHER_MARK = re.compile(rf"([^{_ALNUM} .'`,\-‘’])")
_DOTS = re.compile(r"\.{2,}")
_REACHES_OUT = re.compile(r"[.,]|['`‘’]$")
_ANY_LETTER = re.compile(f"[{_LETTER}]")


def _rules(*pairs: tuple[str, str]) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), replacement) for pattern, replacement in pairs]


# Each is one pass, and a match consumes its neighbours: "a-b-c-d" becomes "a b-c d".
_PASSES = {
    ",": _rules(
        (r"([^0-9]),([^0-9])", r"\1 , \2"),
        (r"([0-9]),([^0-9])", r"\1 , \2"),
        (r"([^0-9]),([0-9])", r"\1 , \2"),
    ),
    "-": _rules(("--", "-"), (rf"([{_ALNUM}.])-([{_ALNUM}])", r"\1 \2")),
    "'": _rules(
        ("''", ' " '),
        (rf"([^{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
        (rf"([^{_ALNUM}])'([{_LETTER}])", r"\1 ' \2"),
        (rf"([{_LETTER}])'([^{_LETTER}])", r"\1 ' \2"),
        (rf"([{_LETTER}])'([{_LETTER}])", r"\1 '\2"),
        (r"([0-9])'(s)", r"\1 '\2"),
    ),
}


def normalise_alone(token: str) -> list[str] | None:
    """What one token becomes in any text, or None if that depends on its neighbours."""
    if token.isascii() and token.isalnum():
        return [token]
    return None if _REACHES_OUT.search(token) else normalise(token)


def normalise(tokens: str) -> list[str]:
    text = _OTHER_MARK.sub(r" \1 ", f" {tokens} ")
    if "`" in text or not text.isascii():
        text = text.translate(_PLAIN_MARKS)
    for mark, rules in _PASSES.items():
        if mark in text:
            for pattern, replacement in rules:
                text = pattern.sub(replacement, text)
    if "." not in text:
        return text.split()
    words = _DOTS.sub(r" \g<0> ", text).split()
    return [part for pair in zip(words, [*words[1:], ""], strict=True) for part in _stop(*pair)]


def _stop(word: str, following: str) -> list[str]:
    """A word's final full stop vanishes with its others, stays, or splits off."""
    stem = word[:-1]
    if word[-1] != "." or not word.strip("."):
        return [word]
    if "." in stem and _ANY_LETTER.search(stem):
        return [word.replace(".", "")]
    stays = stem in _KEEP_THEIR_STOP or (stem == "pp" and following[:1].isdigit())
    return [word] if stays or "a" <= following[:1] <= "z" else [stem, "."]
