"""SigLIP's text tower for queries, in 8-bit integers where the processor is good at that.

Reading the query is most of the time that a search takes.
"""

from functools import cached_property
from typing import Any

from parascribe.core.kernels import largest_int8_weight
from parascribe.vision import int8
from parascribe.vision.encoders import SentenceEncoder
from parascribe.vision.siglip import Layer, TextTower


class _QuickTextTower(TextTower):
    def block(self, name: str) -> Layer:
        fits = self.width % int8.SPREAD == 0 and len(self.layer_names) > 1
        if not (fits and largest_int8_weight() and largest_int8_weight(self.dtype)):
            return super().block(name)
        if name == self.layer_names[0]:  # as for pictures, the first block is not rounded
            exact = super().block(name)
            return lambda x: int8.rotated(exact(x))
        quick = self.int8_block(name)
        if name == self.layer_names[-1]:
            return lambda x: int8.rotated(quick(x)).to(self.dtype)
        return quick


class QueryEncoder(SentenceEncoder):
    @cached_property
    def network(self) -> Any:
        if not self.quick or self.device.type != "cpu":
            return super().network
        with self._loading() as folder:
            return _QuickTextTower(folder, self.dtype, self.device)
