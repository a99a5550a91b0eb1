"""Hiding template expressions from the parsers, behind as many characters of filler."""

import re
from collections.abc import Iterable

OUTPUT, SILENT = "\ue002", "\ue003"  # for what may print something, and for what does not
FILLER = re.compile(f"[{OUTPUT}{SILENT}]+")

Rule = tuple[re.Pattern[str], str]

# What an expression does not reach across, so that a stray opening hides nothing.
FENCE = r"\n[ \t]*+(?:```|~~~)"
_ELEMENT = rf"</script|</style|{FENCE}"
_PARAGRAPH = rf"{_ELEMENT}|\n[ \t\r]*+\n"
_NOTHING = "(?!)"


def rule(opening: str, closing: str, filler: str, stop: str = _NOTHING) -> Rule:
    """An expression ends before the next one opens, which keeps the search linear."""
    body = rf"(?:[\w \t]++|(?!{opening}|{stop}|{closing}).)*+"
    return re.compile(f"{opening}{body}{closing}", re.DOTALL), filler


# Jinja, Liquid, Django, Go, Handlebars, Vue, ERB, EJS, JSP, PHP and their like.
RULES = (
    rule(r"\{%-?\s*(?:comment|highlight)\b", r"\{%-?\s*end(?:comment|highlight)\s*-?%\}", SILENT),
    rule(r"\{\{[<%]\s*highlight\b", r"\{\{[<%]\s*/\s*highlight\s*[>%]\}\}", SILENT),
    rule(r"\{\{!--", r"--\}\}", SILENT),
    rule(r"\{#(?![\w-]+(?:\}|\{|\s+[.\w-]+[=}]))", r"#\}", SILENT, _ELEMENT),  # not an id: {#top}
    rule(r"\{%", r"%\}", SILENT, _PARAGRAPH),
    rule(r"\{\{", r"\}\}", OUTPUT, _PARAGRAPH),
    rule(r"\$\{", r"\}", OUTPUT, _PARAGRAPH),
    rule(r"<%", r"%>", OUTPUT, _ELEMENT),
    rule(r"<\?(?:php|=)", r"\?>", OUTPUT, FENCE),
)


def masked(text: str, rules: Iterable[Rule] = RULES) -> str:
    if rules is RULES and "{" not in text and "%>" not in text and "?>" not in text:
        return text
    for pattern, filler in rules:
        text = pattern.sub(lambda found: filler * len(found[0]), text)  # noqa: B023 - used at once
    return text
