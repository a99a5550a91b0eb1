"""Write a paragraph about a picture, and train such writers.

model = parascribe.load()
print(model.describe("kitchen.jpg").paragraph)
"""

from importlib import import_module
from typing import TYPE_CHECKING

from parascribe.core.errors import ParascribeError, UsageError

if TYPE_CHECKING:
    from parascribe.captioners.base import Case, Describer
    from parascribe.captioners.loading import load
    from parascribe.captioners.trained import Model
    from parascribe.core.description import Description, Failure, Sentence
    from parascribe.documents.alt import Documents, alt_text
    from parascribe.documents.proposals import Proposal
    from parascribe.metrics.evaluation import Evaluation, evaluate
    from parascribe.metrics.scorer import Scorer
    from parascribe.retrieval.indexing import index
    from parascribe.retrieval.searching import Hit, Index
    from parascribe.training.exporting import export
    from parascribe.training.pipeline import Run, train

__version__ = "0.3.0.dev0"
__all__ = [
    "Case",
    "Describer",
    "Description",
    "Documents",
    "Evaluation",
    "Failure",
    "Hit",
    "Index",
    "Model",
    "ParascribeError",
    "Proposal",
    "Run",
    "Scorer",
    "Sentence",
    "UsageError",
    "alt_text",
    "evaluate",
    "export",
    "index",
    "load",
    "train",
]

# Imported on first use, so that `--help` and scoring never wait for torch.
_MODULES = {
    "core.description": ("Description", "Failure", "Sentence"),
    "metrics.evaluation": ("Evaluation", "evaluate"),
    "metrics.scorer": ("Scorer",),
    "captioners.base": ("Case", "Describer"),
    "captioners.loading": ("load",),
    "captioners.trained": ("Model",),
    "documents.alt": ("Documents", "alt_text"),
    "documents.proposals": ("Proposal",),
    "retrieval.indexing": ("index",),
    "retrieval.searching": ("Hit", "Index"),
    "training.exporting": ("export",),
    "training.pipeline": ("Run", "train"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"parascribe.{module}"), name)
        raise AttributeError(f"module 'parascribe' has no attribute {name!r}")
