"""From a model's name to a describer."""

from pathlib import Path

from parascribe.captioners.base import Describer
from parascribe.captioners.folders import DEFAULT_MODEL, find_model, is_ours
from parascribe.captioners.huggingface import TransformersModel
from parascribe.captioners.remote import RemoteModel
from parascribe.captioners.trained import Model
from parascribe.core.network import is_url


def load(
    name: str | Path | None = None, device: str = "auto", precision: str = "auto"
) -> Describer:
    """`careful` by default; or `bundled`, a folder, a name on the hub, or a server's URL."""
    if is_url(name := name or DEFAULT_MODEL):
        return RemoteModel(str(name))
    folder = find_model(name)
    if is_ours(folder):
        return Model(name, device, precision)
    return TransformersModel(folder, str(name), device, precision)
