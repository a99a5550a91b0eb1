"""Looking at each picture once, however often it is used."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from parascribe.core.description import Failure
from parascribe.documents.base import Context, Crop, Slot, Unavailable
from parascribe.documents.deciding import Sight
from parascribe.documents.pixels import Shown

if TYPE_CHECKING:
    from parascribe.captioners.base import Describer

_WORTH_DESCRIBING = ("graphic", "photo")


class Viewer:
    """The model is loaded when the first picture needs it."""

    def __init__(self, load: Callable[[], "Describer"]) -> None:
        self._model = cache(load)
        self._seen: dict[tuple[bytes, Crop | None], Sight] = {}
        self.failures: list[str] = []  # of the model, such as a server's that is down

    def look(self, slot: Slot, context: Context) -> Sight:
        """The first variant that shows something: a blank one may stand in for a later one."""
        sights = []
        for address in context.addresses:
            try:
                content = slot.fetch(address)
            except Unavailable as error:
                sights.append(Sight(problem=str(error)))
                continue
            key = hashlib.sha256(content).digest(), context.crop
            if key not in self._seen:
                self._seen[key] = self._sight(content, context.crop)
            if (sight := self._seen[key]).kind in _WORTH_DESCRIBING:
                return sight
            sights.append(sight)
        sights.sort(key=lambda sight: (not sight.problem, sight.kind == "spacer"))
        return sights[0] if sights else Sight(problem="it has no picture of its own to look at")

    def _sight(self, content: bytes, crop: Crop | None) -> Sight:
        try:
            shown = Shown.of(content, crop)
        except Unavailable as error:
            return Sight(problem=str(error))
        if shown.kind not in _WORTH_DESCRIBING:
            return Sight(shown.kind)
        (result,) = self._model().describe_many([shown.image])
        if isinstance(result, Failure):
            self.failures.append(problem := result.message.removeprefix("<picture>: "))
            return Sight(shown.kind, problem=problem)
        return Sight(shown.kind, result)
