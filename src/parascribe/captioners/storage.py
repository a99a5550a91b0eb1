"""Model folders: model.json, weights.safetensors and, for a word model, vocabulary.json."""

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
from parascribe.data.subwords import Subwords
from parascribe.data.tokenizer import Tokenizer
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
    if isinstance(captioner.tokenizer, Vocabulary):
        write_json(folder / VOCABULARY, captioner.tokenizer.model_dump())
    # Last, since this file is what marks the folder as a model.
    write_json(folder / SETTINGS, {"format": FORMAT_VERSION, **captioner.settings.model_dump()})


def load_settings(folder: Path) -> tuple[CaptionerSettings, int]:
    """The model's settings, and the format that it is stored in. It loads no weights."""
    stored, version = read_versioned_json(folder / SETTINGS, FORMAT_VERSION)
    stored = migrations.model_settings(stored, version)
    settings = validated(CaptionerSettings, stored, folder / SETTINGS)
    encoder = settings.encoder.seen_from(folder) if settings.encoder else None
    return settings.model_copy(update={"encoder": encoder}), version


def load_adapter(folder: Path) -> RetrievalAdapter | None:
    """The model's retrieval adapter alone, if it has one."""
    settings, tensors = _read_model(folder)
    own = {n.removeprefix("adapter."): v for n, v in tensors.items() if n.startswith("adapter.")}
    return _filled(RetrievalAdapter(settings.feature_width), own, folder) if own else None


def load_captioner(folder: Path) -> Captioner:
    settings, tensors = _read_model(folder)
    tokenizer: Tokenizer
    if settings.network.kind == "pretrained" and settings.encoder:
        tokenizer = Subwords(settings.encoder.folder("tokenizer.json"))
    else:
        tokenizer = validated(Vocabulary, read_json(folder / VOCABULARY), folder / VOCABULARY)
    centre = tensors.pop("centre", None)
    with torch.random.fork_rng([]):  # loading must not disturb the caller's random numbers
        captioner = Captioner(settings, tokenizer, None if centre is None else centre.numpy())
    return _filled(captioner, tensors, folder)


def _read_model(folder: Path) -> tuple[CaptionerSettings, dict[str, Tensor]]:
    settings, version = load_settings(folder)
    changes, tensors = migrations.model_weights(
        read_tensors(folder / WEIGHTS)[0], version, settings.recipe
    )
    return settings.model_copy(update=changes), tensors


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
            # Copied, since Windows cannot replace a file that is still mapped into memory.
            return {name: file.get_tensor(name).clone() for name in names}, notes
    except (OSError, SafetensorError, ValueError) as error:
        raise ParascribeError(f"{path}: damaged or cut off ({reason(error)})") from error
