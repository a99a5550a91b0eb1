"""SigLIP's text tower for queries, in 8-bit integers where the processor is good at that.

Reading the query is most of the time that a search takes. The padding cannot be left out, however
short the query: the tower keeps what it has worked out there.
"""

from functools import cached_property
from typing import Any

from torch import Tensor

from parascribe.core.kernels import largest_int8_weight
from parascribe.vision import int8
from parascribe.vision.encoders import SentenceEncoder
from parascribe.vision.siglip import Layer, TextTower


class _Int8TextTower(TextTower):
    def block(self, name: str) -> Layer:
        if self.width % int8.SPREAD:
            return super().block(name)
        block, first, last = self.int8_block(name), self.layer_names[0], self.layer_names[-1]

        def run(x: Tensor) -> Tensor:
            x = block(int8.rotated(x) if name == first else x)
            return int8.rotated(x[:, -1:]).to(self.dtype) if name == last else x

        return run


class QueryEncoder(SentenceEncoder):
    @cached_property
    def network(self) -> Any:
        is_quick = self.quick and self.device.type == "cpu"
        if not (is_quick and largest_int8_weight() and largest_int8_weight(self.dtype)):
            return super().network
        with self._loading() as folder:
            return _Int8TextTower(folder, self.dtype, self.device)
