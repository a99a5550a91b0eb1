"""Starting from a trained model, or from word vectors, instead of from scratch."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from parascribe.captioners.captioner import Captioner
from parascribe.captioners.folders import find_model, is_ours
from parascribe.captioners.storage import load_captioner, save_captioner
from parascribe.core.errors import UsageError

PARENT = "parent"


def load_parent(name: str, run: Path | None = None) -> Captioner:
    """The model that the run in folder `run` starts from. It may since have been replaced, so a
    run goes on from its own copy, or else from its finished model, which has the same shape."""
    for own in (run / PARENT, run) if run else ():
        if is_ours(own):
            return load_captioner(own)
    if not is_ours(folder := find_model(name)):
        raise UsageError(f"{name}: only a model that parascribe trained can be fine-tuned")
    return load_captioner(folder)


def keep_parent(parent: Captioner | None, run: Path) -> None:
    if parent is not None and not is_ours(run / PARENT):
        save_captioner(parent, run / PARENT)


def recipe_for(parent: Captioner) -> str:
    """The recipe that fine-tunes it, unless the caller names one."""
    own = {"pag": "fine-tune", "paracnn": "paracnn", "pretrained": "pretrained"}
    return own.get(parent.settings.network.kind, "custom")


def fixed_by(parent: Captioner) -> dict[str, Any]:
    """The recipe's settings that the parent's weights leave no choice about."""
    settings, encoder = parent.settings, parent.settings.encoder
    fixed = {f"network.{k}": v for k, v in settings.network.model_dump(exclude={"dropout"}).items()}
    fixed |= {"vision.centre": parent.space.centre is not None, "writer.copy_decoder": False}
    if encoder is not None:
        chosen = {
            "encoder": encoder.name,
            **encoder.model_dump(include={"revision", "grid", "side"}),
        }
        fixed |= {f"vision.{name}": value for name, value in chosen.items()}
    return fixed


@torch.no_grad()
def inherit(captioner: Captioner, parent: Captioner, same_domain: bool = False) -> None:
    """Copy the parent's network and MEG. Its lengths and its verifier are as a rule of another
    domain; a token verifier goes on learning only where the recipe has that stage."""
    ours, parts = captioner.state_dict(), ("network.", "meg.", "token_verifier.")
    kept = ("verifier.reader.", "verifier.ood_prompts", "adapter.") if same_domain else ()
    for name, value in parent.state_dict().items():
        if name not in ours or not name.startswith(parts + kept):
            continue
        if ours[name].shape == value.shape and parent.settings.network.kind == "pretrained":
            ours[name].copy_(value)
            continue
        if name.endswith("output.bias"):
            ours[name].fill_(value.median())  # new words begin as likely as most old ones
        if name.endswith("embedding.weight"):
            ours[name].mul_(value.std())
        if name.endswith("learnt.3.weight"):
            ours[name].zero_()
        ours[name][tuple(map(slice, value.shape))] = value  # the vocabulary has grown at its end


@torch.no_grad()
def start_from_word_vectors(captioner: Captioner, vectors: dict[str, np.ndarray]) -> None:
    """In the network and MEG. The verifier's embeddings have widths of their own."""
    known = {i: vectors[word] for word, i in captioner.tokenizer.ids.items() if word in vectors}
    table = torch.from_numpy(np.stack(list(known.values())))
    for name, module in captioner.named_modules():
        if isinstance(module, torch.nn.Embedding) and name.startswith(("network.", "meg.")):
            module.weight.mul_(table.std())[list(known)] = table
