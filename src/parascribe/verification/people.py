"""Saying "person" or "child" where a sentence gives someone a sex."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from parascribe.core.description import Sentence
from parascribe.data.english import QUOTE, with_right_articles

_NEUTRAL = {
    "male": """man:person men:people boy:child boys:children guy:person guys:people
        gentleman:person gentlemen:people businessman:businessperson businessmen:businesspeople
        policeman:officer policemen:officers fisherman:fisher fishermen:fishers waiter:server
        father:parent son:child groom:newlywed his:their him:them himself:themself he: male:""",
    "female": """woman:person women:people girl:child girls:children lady:person ladies:people
        businesswoman:businessperson businesswomen:businesspeople policewoman:officer
        waitress:server mother:parent daughter:child bride:newlywed her:their herself:themself
        she: female:""",
}
SEXES = {sex: dict(pair.split(":") for pair in text.split()) for sex, text in _NEUTRAL.items()}
PEOPLE = frozenset("person man woman boy girl child lady baby toddler bride groom".split())
# A sex is given at this chance, or at the least one and these odds against the other sex.
CLEAR_CHANCE, LEAST_CHANCE, LEAST_ODDS = 0.7, 0.2, 2.5
_NUMBERS = "one two three".split()
_AS_OBJECT = r"\s*(?:$|[.,;]|(?:an?|the|and|in|on|at|to|with|from|by|is|are|stands?|sits?)\b)"


def sexes_in(text: str) -> set[str]:
    words = set(re.findall("[a-z]+", QUOTE.sub("", text.lower())))
    return {sex for sex, own in SEXES.items() if not words.isdisjoint(own)}


def unsure_sexes(chances: Mapping[str, float]) -> set[str]:
    """`chances` are a word detector's, that a paragraph about the picture has each word."""
    words = {"male": ("man", "men", "boy", "boys"), "female": ("woman", "women", "girl", "girls")}
    male, female = (max(chances.get(word, 0) for word in own) for own in words.values())
    pairs = {"male": (male, female), "female": (female, male)}
    return {
        sex
        for sex, (own, other) in pairs.items()
        if own < LEAST_CHANCE or (own < CLEAR_CHANCE and own < LEAST_ODDS * other)
    }


def without_sexes(
    sentences: Sequence[Sentence], sexes: Collection[str], given: str = ""
) -> tuple[Sentence, ...]:
    texts = neutralised([sentence.text for sentence in sentences], sexes, given)
    changed = (replace(s, text=text) for s, text in zip(sentences, texts, strict=True))
    # "A man sits" and "A woman sits" may now be one sentence twice.
    return tuple({s.text: s for s in changed}.values() if sexes else sentences)


def neutralised(sentences: list[str], sexes: Collection[str], given: str = "") -> list[str]:
    """The same sentences without the words of these sexes. Quoted text stays as it is, and so does
    the user's `given` opening."""
    neutral = {word: plain for sex in sexes for word, plain in SEXES[sex].items()}
    if not neutral or not sentences:
        return sentences
    if (given := " ".join(given.split())) and sentences[0].startswith(given):
        # The user has said who this is.
        first, *rest = neutralised(
            ["…" + sentences[0][len(given) :], *sentences[1:]], set(sexes) - sexes_in(given)
        )
        return [given + first[1:], *rest]
    # "He" must not become "they", whose verbs differ.
    pattern = re.compile(rf'"[^"]*"|\b((?:fe)?male )|\b({"|".join(neutral)})\b', re.IGNORECASE)
    noun = "person"

    def plain_word(match: re.Match[str]) -> str:
        nonlocal noun
        word = (match[1] or match[2] or "").strip().lower()
        if word not in neutral:
            return match[0]
        if match[1]:  # "a male player"
            return ""
        plain = neutral[word] or ("person" if word.endswith("male") else f"the {noun}")
        if word == "her" and re.match(_AS_OBJECT, match.string[match.end() :]):
            plain = "them"
        noun = plain if plain in ("person", "child") else noun
        return plain.capitalize() if match[0][0].isupper() else plain

    changed = [pattern.sub(plain_word, sentence) for sentence in sentences]
    return [
        old if new == old else _mended(new) for old, new in zip(sentences, changed, strict=True)
    ]


def _mended(sentence: str) -> str:
    """Joins what is now said twice: "a person and a person" are two people."""
    count = "an?|one|two|three"
    for kind in ("person|people", "child|children"):
        pair = rf"(?i)\b({count}) (?:{kind}) and (?:({count}) )?({kind})\b(?!')"
        sentence = re.sub(pair, _counted, sentence)
    sentence = re.sub(r"(?i)\b(people|children) and \1\b", r"\1", sentence)
    sentence = with_right_articles(sentence)
    return sentence[0].upper() + sentence[1:]


def _counted(pair: re.Match[str]) -> str:
    counts = [(count or "a").lower() for count in pair.group(1, 2)]
    total = sum(_NUMBERS.index(count) + 1 if count in _NUMBERS else 1 for count in counts)
    number = _NUMBERS[total - 1] if total <= len(_NUMBERS) else "several"
    return f"{number} {'children' if pair[3].startswith('c') else 'people'}"
