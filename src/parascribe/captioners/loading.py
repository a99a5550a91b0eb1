"""From a model's name to a describer."""

from pathlib import Path

from parascribe.captioners.base import Describer
from parascribe.captioners.folders import find_model, is_ours
from parascribe.captioners.huggingface import TransformersModel
from parascribe.captioners.trained import Model


def load(
    name: str | Path | None = None, device: str = "auto", precision: str = "auto"
) -> Describer:
    """The bundled model, the one in a folder, or one from the hub by its name."""
    folder = find_model(name)
    if is_ours(folder):
        return Model(name, device, precision)
    return TransformersModel(folder, str(name), device, precision)
