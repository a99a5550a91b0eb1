"""Classifying and describing each picture once, however often it is used."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from parascribe.core.description import Failure
from parascribe.documents.base import Context, Crop, Slot, Unavailable
from parascribe.documents.decision_tree import Analysis
from parascribe.documents.pixels import Raster

if TYPE_CHECKING:
    from parascribe.captioners.base import Describer

_WORTH_DESCRIBING = ("graphic", "photo")


class Analyser:
    """The model is loaded when the first picture needs it."""

    def __init__(self, load: Callable[[], "Describer"]) -> None:
        self._model = cache(load)
        self._analyses: dict[tuple[bytes, Crop | None], Analysis] = {}
        self.failures: list[str] = []  # of the model, such as a server's that is down

    def analyse(self, slot: Slot, context: Context) -> Analysis:
        """The first variant that shows something: a blank one may stand in for a later one."""
        analyses = []
        for address in context.addresses:
            try:
                content = slot.fetch(address)
            except Unavailable as error:
                analyses.append(Analysis(problem=str(error)))
                continue
            key = hashlib.sha256(content).digest(), context.crop
            if key not in self._analyses:
                self._analyses[key] = self._analyse(content, context.crop)
            if (analysis := self._analyses[key]).kind in _WORTH_DESCRIBING:
                return analysis
            analyses.append(analysis)
        nothing = Analysis(problem="it has no picture file to look at: say what it shows")
        return min(analyses, key=lambda a: (not a.problem, a.kind == "spacer"), default=nothing)

    def _analyse(self, content: bytes, crop: Crop | None) -> Analysis:
        try:
            raster = Raster.of(content, crop)
        except Unavailable as error:
            return Analysis(problem=str(error))
        if raster.kind not in _WORTH_DESCRIBING:
            return Analysis(raster.kind)
        (result,) = self._model().describe_many([raster.image])
        if isinstance(result, Failure):
            self.failures.append(problem := result.message.removeprefix("<picture>: "))
            return Analysis(raster.kind, problem=problem)
        return Analysis(raster.kind, result)
