"""Noun phrases of plain English descriptions, found by word lists and agreement."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


HUES = _words(
    """red orange yellow green blue purple pink brown beige tan gold golden turquoise teal maroon
    violet navy cream blond blonde bronze colourful colorful multicoloured multicolored"""
)
COLOURS = HUES | _words("black white grey gray silver")
COUNTS = _words("two three four five six seven eight nine ten")
POSTURES = _words("stand sit lie rest hang lean walk run fly drive park ride")
PRONOUNS = _words("he she him it they them his her its their")
_ARTICLES = _words("a an the his her its their two three several")
_DETERMINERS = COUNTS | _words(
    "a an the one another several some many more other each both few his her its their this these"
)
_BREAKS = PRONOUNS | _words(
    """and or but with without of on in at by to from for into onto over under above below beneath
    underneath behind beside between among near nearby next around across along alongside against
    through past beyond inside outside within up down out off towards toward atop amid during as
    while where which that who whose is are was be been has have can there here together away like
    overhead ahead apart upright about indoors outdoors barefoot further close high low far not no
    also just all very ,"""
)
_GRAMMAR = _BREAKS | _DETERMINERS
_VERBS = _words(
    """stand sit lie rest hang lean wear hold carry walk run ride look smile play rise fill cover
    line grow surround stretch spread show read fly float swim eat drink graze cross pass wait
    watch face lead climb jump leap swing reach point pose talk speak work gather crowd top mark
    frame shine glow light flow curve bloom perch park drive travel move pull push cut throw catch
    hit kneel crouch bend wave raise display feature contain include appear form tower border
    decorate make take use sleep stare gaze share slope extend open turn fall break sail skate ski
    surf perform dance write wind divide separate dot cast roll follow enclose occupy support serve
    pour prepare lay arch stick peek shade edge flank circle connect join list label bear sprout
    keep tilt dangle begin compare link tie pile prop stack tuck seat dress wrap mount attach
    slice"""
)
_NOUNS_IN_ING = _words(
    """building painting ceiling railing drawing clothing icing frosting topping awning carving
    engraving ring king wing string swing spring lettering writing bedding wedding crossing earring
    opening clearing dressing filling stocking seedling dumpling pudding heading meeting"""
)
_PARTICIPLES = _words(
    "tied made set seen shown worn held hung lit drawn written built laid cut full"
)
_ADJECTIVES = COLOURS | _words(
    """smaller larger darker raw woven decorative small large big little tall short long wide
    narrow thin thick huge tiny round square flat dark light pale bright clear old young older
    elderly modern empty open bare dry wet wooden metal glass stone brick concrete plastic leather
    steel plain ornate dense lush fresh shallow deep distant steep calm smooth rough fine soft
    single low high left right second third various different same close-up front back upper lower
    similar rectangular circular oval overcast"""
)
_NOT_ADJECTIVES = _words(
    """t-shirt family butterfly jellyfish dragonfly starfish goldfish teddy parking living dining
    cutting traffic cherry railway city"""
)
_NOT_THINGS = _words(
    """size style patch band range value copy chunk outline backdrop photo picture image close-up
    view background foreground distance side top bottom centre center middle front back edge corner
    left right frame camera group pair row piece part end air variety scene area time bunch pile
    set kind colour color shape surface other one base rest day line number couple stack cluster
    collection mix word text letter pattern"""
)
# Words that add little to a description.
VAGUE = _NOT_THINGS | _words(
    "large small long thin low stand sit lie rest run rise grow stretch seen visible set plain"
)
_PLURALS = {"men": "man", "women": "woman", "people": "person", "children": "child", "feet": "foot"}
_SAME = {
    **{f"{word}y": word for word in "grass snow sand rock cloud leaf dirt mist".split()},
    **{"wooden": "wood", "fencing": "fence", "golden": "gold", "gray": "grey", "made": "set"},
}
QUOTE = re.compile(r'"([^"]*)(?:"|$)')
_TAKES_AN = re.compile("[ai]|o(?!ne)|e(?![uw])|u(?!ni|s[eua]|t[eio]|r[ia]|k)|h(our|on[eo]|eir)")
_PREDICATE = re.compile(r" (is|are) \w+( and \w+)?\.$|(?<= takes) place")  # "The floor is shiny."
_ONLY_VERBS = _words("sit stand lie rise hang wear hold shine grow stretch run walk rest")
_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*(?:'s)?|,")


@dataclass(frozen=True)
class NounPhrase:
    determiner: str  # or ""
    words: tuple[str, ...]  # in lower case; the head comes last

    @property
    def head(self) -> str:
        return stem(self.words[-1])

    @property
    def colours(self) -> frozenset[str]:
        return colours_in(" ".join(self.words[:-1]))

    @property
    def is_thing(self) -> bool:
        return self.head not in _NOT_THINGS and not is_adjective(self.words[-1])

    @property
    def name(self) -> str:
        """The noun without its adjectives: "tennis racket"."""
        is_compound = len(self.words) > 1 and not _is_modifier(self.words[-2])
        return " ".join(self.words[-1 - is_compound :])


def words_of(sentence: str) -> list[str]:
    """In lower case, with commas, and without quoted text."""
    return _WORD.findall(QUOTE.sub(",", sentence.lower()))


@lru_cache(4096)
def stem(word: str) -> str:
    """The singular of a noun, or the plain form of a verb in -s."""
    word = word.removesuffix("'s")
    if word in _PLURALS or not _ends_in_s(word):
        return _PLURALS.get(word, word)
    return re.sub(
        r"(?<=..)ies$", "y", re.sub(r"(?<=ch|sh|ss|.x)es$|(?<!ie)s$|(?<=^.ie)s$", "", word)
    )


def colours_in(text: str) -> frozenset[str]:
    return COLOURS.intersection(re.split("[ -]", text.replace("gray", "grey")))


def content_words(sentence: str) -> set[str]:
    """Stems, with "standing" as "stand" and "wooden" as "wood"."""
    words = (stem(word) for word in words_of(sentence) if word not in _GRAMMAR)
    return {_SAME.get(word) or verb_of(word) or word for word in words}


def noun_phrases(sentence: str) -> Iterator[NounPhrase]:
    words, determiner, run = words_of(sentence), "", list[str]()
    for word, after in zip([*words, ","], [*words[1:], ",", ","], strict=False):
        is_open = not run or is_adjective(run[-1])  # its noun is still to come
        if run and is_open and word in (",", "and") and is_adjective(after):
            continue  # "a tall, black and white tower"
        takes_object = (
            _ends_in_s(word) and after in _ARTICLES and (bool(run) or determiner in ("", "one"))
        )
        is_verb = takes_object or _is_verb(word, determiner, run, is_open)
        if word in _GRAMMAR or is_verb:
            if run:
                yield NounPhrase(determiner, tuple(run))
            determiner, run = word * (word in _DETERMINERS), []
        else:
            run.append(word)


def with_right_articles(sentence: str) -> str:
    """After a word was left out or changed. Quoted text stays as it is."""

    def article(match: re.Match[str]) -> str:
        return match[0] if not match[1] else match[1] + "n" * bool(_TAKES_AN.match(match[2])) + " "

    return re.sub(r'"[^"]*"|\b([Aa])n? (?=([a-z]{2,}))', article, sentence)


def keywords(sentences: Iterable[str]) -> tuple[str, ...]:
    """The things that the sentences name, each once, in order."""
    names: dict[str, str] = {}
    for sentence in sentences:
        for phrase in noun_phrases(_PREDICATE.sub("", sentence)):
            is_verb = phrase.head in _ONLY_VERBS
            if phrase.is_thing and not is_verb:
                names.setdefault(phrase.head, phrase.name)
    return tuple(names.values())


def _is_verb(word: str, determiner: str, run: list[str], is_open: bool) -> bool:
    if not run:  # as in "she wears", "and holds" or "is sitting"
        return (
            determiner in ("", "one", "another", "each", "some", "both")
            and bool(verb_of(word))
            and word not in _NOUNS_IN_ING
        )
    if is_open or run[-1].endswith("'s"):
        return False
    if _ends_in_s(run[-1]) or run[-1] in _PLURALS:
        return determiner not in ("a", "an") or stem(word) in _VERBS  # but "a sports car"
    if _ends_in_s(word):
        is_plural = determiner in COUNTS or determiner in ("several", "some", "many")
        return determiner in ("a", "an", "one") or (stem(word) in _VERBS and not is_plural)
    is_participle = word in _PARTICIPLES or re.fullmatch(r"\w{3,}(ing|[^e]ed)|lying|using", word)
    is_joint = word in ("stand", "sit", "lie", "rest", "hang", "pose")  # "a cup and a spoon lie"
    return is_joint or (bool(is_participle) and word not in _NOUNS_IN_ING)


@lru_cache(4096)
def verb_of(word: str) -> str | None:
    root = re.sub("(ing|ed)$", "", word)
    forms = (stem(word), root, root + "e", root[:-1]) if root != word else (stem(word),)
    return "lie" if word == "lying" else next((form for form in forms if form in _VERBS), None)


def _ends_in_s(word: str) -> bool:
    return word.endswith("s") and not word.endswith(("ss", "us", "is", "'s", "canvas"))


@lru_cache(4096)
def is_adjective(word: str) -> bool:
    has_ending = re.fullmatch(r".*-.*|.{3,}([^e]ed|ful|ly|ous|ish)", word)
    return word in _ADJECTIVES or bool(has_ending and word not in _NOT_ADJECTIVES)


def _is_modifier(word: str) -> bool:
    has_ending = word.endswith(("y", "ing", "'s", "al", "ic"))
    return is_adjective(word) or (has_ending and word not in _NOT_ADJECTIVES)
