"""Porter2, the English stemmer of Snowball 2, which METEOR 1.5 uses. Snowball 3 changed its rules.

Written out here because the generated Python one takes ten times as long; a test holds them equal.
"""

import re


def _changes(pairs: str) -> dict[str, str]:
    return {old: new for old, _, new in (pair.partition(">") for pair in pairs.split())}


def _ending(suffixes: dict[str, str]) -> re.Pattern[str]:
    """Finds the longest of them."""
    return re.compile(f"(?:{'|'.join(suffixes)})$")


_IRREGULAR = _changes(
    """skis>ski skies>sky dying>die lying>lie tying>tie idly>idl gently>gentl ugly>ugli early>earli
    only>onli singly>singl sky>sky news>news howe>howe atlas>atlas cosmos>cosmos bias>bias
    andes>andes"""
)
_NOT_VERBS = frozenset("inning outing canning herring earring proceed exceed succeed".split())
_STEP_2 = _changes(
    """tional>tion enci>ence anci>ance abli>able entli>ent izer>ize ization>ize ational>ate
    ation>ate ator>ate alism>al aliti>al alli>al fulness>ful ousli>ous ousness>ous iveness>ive
    iviti>ive biliti>ble bli>ble (?<=l)ogi fulli>ful lessli>less (?<=[cdeghkmnrt])li"""
)
_STEP_3 = _changes("tional>tion ational>ate alize>al icate>ic iciti>ic ical>ic ful ness ative")
_STEP_4 = _changes(
    "al ance ence er ic able ible ant ement ment ent ism ate iti ous ive ize (?<=[st])ion"
)
_STEPS = [
    (_ending(step), step | {"ogi": "og"}, in_r2)
    for step, in_r2 in ((_STEP_2, False), (_STEP_3, False), (_STEP_4, True))
]
_CONSONANT_Y = re.compile(r"(^|[aeiouy])y")
# R1 begins after the first consonant that follows a vowel, and R2 after the next such.
_SYLLABLE = "[^aeiouy]*+[aeiouy]*+.?"
_REGIONS = re.compile(f"(gener|commun|arsen|{_SYLLABLE}){_SYLLABLE}")
_VOWEL = re.compile("[aeiouy]")
_POSSESSIVE = re.compile(r"'(?:s'?)?$")
_PARTICIPLE = re.compile("(?:eed|ed|ing)(?:ly)?$")
_SHORT_SYLLABLE = re.compile("(?:[^aeiouy][aeiouy][^aeiouywxY]|^[aeiouy][^aeiouy])$")
_DOUBLES = tuple(2 * letter for letter in "bdfgmnprt")


def stem(word: str) -> str:
    if len(word) < 3 or word in _IRREGULAR:
        return _IRREGULAR.get(word, word)
    word, marked = word.removeprefix("'"), 0
    if "y" in word:
        word, marked = _CONSONANT_Y.subn(lambda found: found[1] + "Y", word)
    regions = _REGIONS.match(word)
    assert regions
    word = _without_plural(_POSSESSIVE.sub("", word) if "'" in word else word)
    if word not in _NOT_VERBS:
        word = _without_suffixes(
            _without_participle(word, regions.end(1)), regions.end(1), regions.end()
        )
    return word.replace("Y", "y") if marked else word


def _without_plural(word: str) -> str:
    if word.endswith("sses"):
        return word[:-2]
    if word.endswith(("ied", "ies")):
        return word[:-2] if len(word) > 4 else word[:-1]
    plural = word[-1:] == "s" and not word.endswith(("us", "ss")) and _VOWEL.search(word[:-2])
    return word[:-1] if plural else word


def _without_participle(word: str, r1: int) -> str:
    if not (found := _PARTICIPLE.search(word)):
        return word
    rest = word[: found.start()]
    if found[0].startswith("eed"):
        return rest + "ee" if len(rest) >= r1 else word
    if not _VOWEL.search(rest):
        return word
    if rest.endswith(_DOUBLES):
        return rest[:-1]
    is_short = len(rest) == r1 and _SHORT_SYLLABLE.search(rest)
    return rest + "e" if is_short or rest.endswith(("at", "bl", "iz")) else rest


def _without_suffixes(word: str, r1: int, r2: int) -> str:
    if len(word) > 2 and word[-1] in "yY" and word[-2] not in "aeiouy":
        word = word[:-1] + "i"
    for ending, changes, in_r2 in _STEPS:
        if len(word) > r1 + 1 and (found := ending.search(word)):
            needed = r2 if in_r2 or found[0] == "ative" else r1
            if found.start() >= needed:
                word = word[: found.start()] + changes.get(found[0], "")
    if word[-1:] == "e":
        silent = len(word) > r2 or (len(word) > r1 and not _SHORT_SYLLABLE.search(word[:-1]))
        return word[:-1] if silent else word
    return word[:-1] if len(word) > r2 and word.endswith("ll") else word
