"""Write a paragraph about a picture, and train such writers.

model = parascribe.load()
print(model.describe("kitchen.jpg").paragraph)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from parascribe.errors import ParascribeError, UsageError

if TYPE_CHECKING:
    from parascribe.describer import Case, Describer, load
    from parascribe.description import Description, Failure, Sentence
    from parascribe.metrics.evaluation import Evaluation, evaluate
    from parascribe.metrics.scorer import Scorer
    from parascribe.model import Model
    from parascribe.search.indexing import index
    from parascribe.search.searching import Hit, Index
    from parascribe.training.chain import Run, train

__version__ = "0.2.0"
__all__ = [
    "Case",
    "Describer",
    "Description",
    "Evaluation",
    "Failure",
    "Hit",
    "Index",
    "Model",
    "ParascribeError",
    "Run",
    "Scorer",
    "Sentence",
    "UsageError",
    "evaluate",
    "index",
    "load",
    "train",
]

# Imported on first use, so that `--help` and scoring never wait for torch.
_MODULES = {
    "description": ("Description", "Failure", "Sentence"),
    "metrics.evaluation": ("Evaluation", "evaluate"),
    "metrics.scorer": ("Scorer",),
    "describer": ("Case", "Describer", "load"),
    "model": ("Model",),
    "search.indexing": ("index",),
    "search.searching": ("Hit", "Index"),
    "training.chain": ("Run", "train"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"parascribe.{module}"), name)
        raise AttributeError(f"module 'parascribe' has no attribute {name!r}")
