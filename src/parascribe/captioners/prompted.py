"""What models that follow a prompt have in common, whether they run here or on a server."""

from collections.abc import Collection

from PIL import Image

from parascribe.captioners.base import Case, as_picture
from parascribe.core.description import Failure, Sentence
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.data.pictures import load_picture
from parascribe.data.text import count_words, is_finished, split_sentences
from parascribe.generation.options import Changes, DecodingOptions
from parascribe.verification.people import SEXES, neutralised

DEFAULT_PROMPT = "Describe this image in one paragraph."
DEFAULT_TOKENS = 110
LONGEST_SIDE = 1024
OPTIONS = frozenset("prompt words sentences method temperature seed forbid opening neutral".split())


def prompt_and_options(
    changes: Changes, understood: Collection[str], kind: str
) -> tuple[str | None, DecodingOptions]:
    """Refuses an option that would have no effect on this `kind` of model."""
    for name, value in changes.items():
        if value is not None and name not in understood:
            raise UsageError(f"{name}: does not apply to {kind}")
    return changes.get("prompt"), DecodingOptions().changed({**changes, "prompt": None})


def most_tokens(options: DecodingOptions) -> int:
    """Enough to reach the length and finish the sentence."""
    return 2 * options.words + 50 * options.sentences + 40 if options.has_length else DEFAULT_TOKENS


def load_views(case: Case) -> list[Image.Image] | Failure:
    try:
        return [load_picture(as_picture(source), longest=LONGEST_SIDE) for source in case.pictures]
    except ParascribeError as error:
        return Failure(case.name, str(error))


def whole_sentences(text: str, options: DecodingOptions) -> tuple[Sentence, ...]:
    """The finished, distinct sentences of `text` that avoid what is forbidden, up to the length."""
    sexes, written = SEXES if options.neutral else (), split_sentences(text.replace("**", ""))
    sentences = list(dict.fromkeys(neutralised(written, sexes, options.opening)))
    if sentences and not is_finished(sentences[-1]):  # cut off, unless it is a bare caption
        sentences = sentences[:-1] or [sentences[0].rstrip(",;:") + "."]
    kept: list[str] = []
    for sentence in sentences:
        if not options.forbids(sentence):
            kept.append(sentence[0].upper() + sentence[1:])
        if 0 < options.sentences <= len(kept) or 0 < options.words <= count_words(" ".join(kept)):
            break
    return tuple(map(Sentence, kept))
