"""Model folders: model.json, vocabulary.json and weights.safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from parascribe.captioners.captioner import Captioner, CaptionerSettings
from parascribe.captioners.folders import SETTINGS, VOCABULARY, WEIGHTS
from parascribe.core import migrations
from parascribe.core.errors import ParascribeError, reason
from parascribe.core.files import read_json, read_versioned_json, write_bytes, write_json
from parascribe.data.vocabulary import Vocabulary
from parascribe.models.retrieval_adapter import RetrievalAdapter
from parascribe.models.settings import validated

FORMAT_VERSION = 3
M = TypeVar("M", bound=torch.nn.Module)


def save_captioner(captioner: Captioner, folder: Path, half: bool = False) -> None:
    tensors = captioner.state_dict()
    if half:
        tensors |= {
            name: value.half() for name, value in tensors.items() if value.is_floating_point()
        }
    if captioner.space.centre is not None:
        tensors["centre"] = torch.from_numpy(captioner.space.centre)
    write_tensors(folder / WEIGHTS, tensors, {})
    write_json(folder / VOCABULARY, captioner.vocabulary.model_dump())
    # Last, since this file is what marks the folder as a model.
    write_json(folder / SETTINGS, {"format": FORMAT_VERSION, **captioner.settings.model_dump()})


def load_settings(folder: Path) -> tuple[CaptionerSettings, int]:
    """The model's settings, and the format that it is stored in."""
    stored, version = read_versioned_json(folder / SETTINGS, FORMAT_VERSION)
    current = migrations.model_settings(stored, version)
    return validated(CaptionerSettings, current, folder / SETTINGS), version


def load_adapter(folder: Path) -> RetrievalAdapter | None:
    """The model's retrieval adapter alone, if it has one."""
    settings, version = load_settings(folder)
    tensors = migrations.model_weights(read_tensors(folder / WEIGHTS)[0], version)
    own = {n.removeprefix("adapter."): v for n, v in tensors.items() if n.startswith("adapter.")}
    return _filled(RetrievalAdapter(settings.feature_width), own, folder) if own else None


def load_captioner(folder: Path) -> Captioner:
    settings, version = load_settings(folder)
    vocabulary = validated(Vocabulary, read_json(folder / VOCABULARY), folder / VOCABULARY)
    tensors, _ = read_tensors(folder / WEIGHTS)
    centre = tensors.pop("centre", None)
    with torch.random.fork_rng([]):  # loading must not disturb the caller's random numbers
        captioner = Captioner(settings, vocabulary, None if centre is None else centre.numpy())
    tensors = migrations.model_weights(tensors, version, captioner.state_dict())
    return _filled(captioner, tensors, folder)


def _filled(module: M, tensors: Mapping[str, Tensor], folder: Path) -> M:
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        raise ParascribeError(
            f"{folder / WEIGHTS}: does not fit {SETTINGS} and {VOCABULARY}"
        ) from error
    return module.eval()


def write_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    plain = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    write_bytes(path, safetensors.torch.save(plain, {"notes": json.dumps(notes)}))


def read_tensors(path: Path, notes_only: bool = False) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            names = [] if notes_only else file.keys()
            notes = json.loads((file.metadata() or {}).get("notes", "{}"))
            return {name: file.get_tensor(name) for name in names}, notes
    except (OSError, SafetensorError, ValueError) as error:
        raise ParascribeError(f"{path}: damaged or cut off ({reason(error)})") from error
