"""Model folders: model.json, vocabulary.json and weights.safetensors."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from parascribe.captioners.folders import SETTINGS, VOCABULARY, WEIGHTS
from parascribe.captioners.writer import Writer, WriterSettings
from parascribe.core.errors import ParascribeError, reason
from parascribe.core.files import read_json, read_versioned_json, write_bytes, write_json
from parascribe.data.vocabulary import Vocabulary
from parascribe.models.settings import validated

FORMAT_VERSION = 2


def save_writer(writer: Writer, folder: Path, half: bool = False) -> None:
    tensors = writer.state_dict()
    if half:
        tensors |= {
            name: value.half() for name, value in tensors.items() if value.is_floating_point()
        }
    if writer.space.centre is not None:
        tensors["centre"] = torch.from_numpy(writer.space.centre)
    write_tensors(folder / WEIGHTS, tensors, {})
    write_json(folder / VOCABULARY, writer.vocabulary.model_dump())
    # Last, since this file is what marks the folder as a model.
    write_json(folder / SETTINGS, {"format": FORMAT_VERSION, **writer.settings.model_dump()})


def load_writer(folder: Path) -> Writer:
    stored, version = read_versioned_json(folder / SETTINGS, FORMAT_VERSION)
    settings = validated(WriterSettings, stored, folder / SETTINGS)
    vocabulary = validated(Vocabulary, read_json(folder / VOCABULARY), folder / VOCABULARY)
    tensors, _ = read_tensors(folder / WEIGHTS)
    centre = tensors.pop("centre", None)
    with torch.random.fork_rng([]):  # loading must not disturb the caller's random numbers
        writer = Writer(settings, vocabulary, None if centre is None else centre.numpy())
    if version == 1 and writer.habits is not None:  # it had none, so nothing is ruled out
        tensors |= writer.habits.state_dict(prefix="habits.")
    try:
        writer.load_state_dict(tensors)
    except RuntimeError as error:
        raise ParascribeError(
            f"{folder / WEIGHTS}: does not fit {SETTINGS} and {VOCABULARY}"
        ) from error
    return writer.eval()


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
