"""The W3C's alt decision tree, as far as a program can follow it."""

import re
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from parascribe.core.description import ALT_TEXT_CHARACTERS, Description
from parascribe.documents.base import Context
from parascribe.documents.placeholders import is_placeholder
from parascribe.documents.proposals import Proposal, Status, one_line

MOST_BLOCKS = 5  # of text in a banner or a logo; more are the labels of a diagram
SAME_WORDS = 0.8
_LINK = "it is all that a link or button holds: say where that leads or what it does"
_MORE_THAN_TEXT = re.compile(
    r"\b(?:chart|graph|plot|diagram|flowchart|map|screenshot|table|infographic|cartoon|comic"
    r"|drawing|illustration|painting|photo|photograph)s?\b",
    re.IGNORECASE,
)
_BEARS_TEXT = re.compile(
    r"(?:\S+ ){0,4}?(?:sign|poster|banner|logo|label|plaque|notice|text|lettering|word|title)s?\b",
    re.IGNORECASE,
)
# A screen reader speaks alt text in the page's voice. A user's own model may well write in that.
_FOREIGN = re.compile(r"(?!eng?\b|und|mul|zxx)[a-z]{2,3}\b", re.IGNORECASE)
_ENGLISH = re.compile(r"^An? |\b(?:[Tt]he|with|and|This)\b")
_NUMBERING = re.compile(r"^\W*(?:fig(?:ure)?|illustration|photo|image|plate)\W*\d[\d.-]*")


@dataclass(frozen=True)
class Analysis:
    """What is known of a picture, wherever it is used."""

    kind: str = ""  # as `pixels` tells it
    description: Description | None = None
    problem: str = ""  # why there is neither


def decide(
    found: Proposal, context: Context, analysis: Analysis, can_be_decorative: bool
) -> Proposal:
    def review(reason: str) -> Proposal:
        return replace(found, status="review", reason=reason)

    def decorative(reason: str) -> Proposal:
        if not can_be_decorative:
            return review(f"{reason}, but cannot be marked as decorative in this syntax")
        return replace(found, status="decorative", decorative=True, reason=reason)

    if text := one_line(context.known_text):
        return replace(found, status="text", alt_text=text, reason="already written inside it")
    is_whole_link = context.link_text == ""
    if analysis.problem:
        return review(f"{analysis.problem}; {_LINK}" if is_whole_link else analysis.problem)
    status, text, doubt = _wording(analysis)
    if is_whole_link:
        if status != "text":
            return review(_LINK)
    elif analysis.kind == "spacer":
        return decorative("it is a spacer")
    elif analysis.kind == "tiny" and context.link_text:
        return decorative("it is an icon beside its link's text")
    elif not text:
        return review(doubt)
    elif any(_repeats(text, caption) for caption in context.captions):
        return decorative("the text beside it says the same")
    elif status == "described" and _FOREIGN.match(context.language) and _ENGLISH.search(text):
        return review(f'the page\'s language is "{context.language}"; translate: {text}')
    return replace(found, status=status, alt_text=text, reason="", proposed=text)


def _wording(analysis: Analysis) -> tuple[Status, str, str]:
    """The text and where it is from, or else why there is none."""
    if (description := analysis.description) is None:
        is_tiny = analysis.kind == "tiny"
        return "review", "", "it is too small to describe" if is_tiny else "it is one plain colour"
    is_doubtful = any(s.doubtful and s.text in description.alt_text for s in description.sentences)
    sentence = "" if is_doubtful else one_line(description.alt_text)
    blocks = list(filter(None, map(one_line, description.text.splitlines())))
    printed = " ".join(blocks)
    fits = 0 < len(blocks) <= MOST_BLOCKS and len(printed) <= ALT_TEXT_CHARACTERS
    unquoted = re.sub(r'"[^"]*"|“[^”]*”', "", sentence)
    has_scale = sum(not any(map(str.isalpha, block)) for block in blocks) > 1  # a chart's axes
    is_more_than_text = has_scale or _MORE_THAN_TEXT.search(unquoted)
    if printed and analysis.kind == "graphic" and not is_more_than_text:
        if not fits:
            return "review", "", "it holds more text than alt text can: put that on the page"
        if is_placeholder(printed):
            return "review", "", f'it reads only "{printed}"'
        return "text", printed, ""
    if is_placeholder(sentence):
        return "review", "", f"the model is {'unsure' if description.unsure else 'doubtful'}"
    if fits and not has_scale and _BEARS_TEXT.match(sentence) and unquoted == sentence:
        longer = f'{sentence} It reads "{printed}".'
        if len(longer) <= ALT_TEXT_CHARACTERS and printed.lower() not in sentence.lower():
            return "described", longer, ""
    return "described", sentence, ""


def _repeats(text: str, caption: str) -> bool:
    words, beside = _words(text), _words(caption[:2000])
    if not words:
        return False
    # A paragraph that merely mentions a name does not stand in for its logo.
    is_within = f" {' '.join(words)} " in f" {' '.join(beside)} "
    if is_within and (len(words) >= 3 or len(beside) <= 3 * len(words)):
        return True
    return SequenceMatcher(None, words, beside).ratio() >= SAME_WORDS


def _words(text: str) -> list[str]:
    words = re.findall(r"\w+", _NUMBERING.sub("", text.casefold()))
    return [word for word in words if word not in ("a", "an", "the")]
