"""How many of a text's sentences a model's verifier expects to be false of the picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from parascribe.core.errors import ParascribeError, UsageError, some_of
from parascribe.core.progress import track
from parascribe.data.text import split_sentences
from parascribe.metrics.scorer import Scores


class Verifier(Protocol):
    """Such as `parascribe.Model`."""

    author: str

    def confidences(self, picture: Any, sentences: Sequence[str]) -> list[float]: ...


def verify(
    verifier: Verifier, pictures: Sequence[Sequence[Path]], systems: Sequence[Sequence[str]]
) -> tuple[list[Scores], list[str]]:
    """Each system's scores, and notes. An item whose pictures cannot be read counts for none."""
    counts = np.zeros((len(systems), len(pictures), 3))  # false, sentences, 1 if it was verified
    failures = []
    for item, paths in enumerate(track(pictures, "Verifying", len(pictures))):
        texts = [split_sentences(paragraphs[item]) for paragraphs in systems]
        sentences = list(dict.fromkeys(sentence for text in texts for sentence in text))
        try:
            views = [verifier.confidences(path, sentences) for path in paths]
        except UsageError:  # no fault of this picture
            raise
        except ParascribeError as error:
            failures.append(str(error))
            continue
        if views:  # what is true of one of a case's pictures is true of the case
            chance = dict(zip(sentences, np.max(views, 0), strict=True))
            counts[:, item] = [(sum(1 - chance[s] for s in text), len(text), 1) for text in texts]
    if not counts.any():
        raise ParascribeError(f"no picture could be verified: {some_of(failures, 3)}")
    notes = [f"not verified: {len(failures):,} ({some_of(failures, 3)})"] if failures else []
    return [
        Scores({"false_sentences": own[:, ::2], "false_share": own[:, :2]}) for own in counts
    ], notes
