"""A training run's folder: what it remembers, and what it refuses to be overwritten by.

run.json                     the recipe, the changes made to it, and a hash of the data
splits.json                  the ids in each split
checkpoints/STAGE.safetensors
parent/                      a copy of the model that it fine-tunes, if any
log.jsonl, curves.png        a row and a point for each epoch
model.json, ...              the finished model
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from parascribe.captioners.folders import is_ours
from parascribe.captioners.storage import load_settings
from parascribe.core.errors import ParascribeError
from parascribe.core.files import PARTIAL_SUFFIX, read_versioned_json, write_json, write_text
from parascribe.core.progress import log
from parascribe.models.settings import Settings, validated
from parascribe.training.checkpoint import Position
from parascribe.training.curves import plot_stages
from parascribe.training.recipes import DEFAULT_RECIPE, load_recipe, spelled_out, with_changes
from parascribe.training.settings import Recipe
from parascribe.vision.spec import EncoderSpec

FORMAT_VERSION = 3


class RunRecord(Settings):
    recipe: Recipe
    changes: dict[str, Any]
    data: str
    encoder: EncoderSpec | None = None
    finished: str = ""  # a hash of all that the finished model was made from


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.saved, version = self._read()
        # Earlier formats do not say.
        self.is_interrupted = self.saved is not None and version >= 3 and not self.saved.finished

    def checkpoint(self, stage: str) -> Path:
        return self.path / "checkpoints" / f"{stage}.safetensors"

    def recipe(
        self, name: str | Path | None, changes: Mapping[str, Any]
    ) -> tuple[Recipe, dict[str, Any]]:
        """The recipe to go on with, and all changes so far. What is given now wins."""
        saved, changes = self.saved, spelled_out(changes)
        if saved is None:
            return load_recipe(name or DEFAULT_RECIPE, changes), changes
        changes = {k: value for k, value in saved.changes.items() if k not in changes} | changes
        stored = saved.recipe.model_dump()
        recipe = load_recipe(name, changes) if name else with_changes(stored, changes)
        ours, theirs = _identity(recipe), _identity(saved.recipe)
        if side := recipe.vision.side:  # `begin` checks 0, once the encoder's own size is known
            ours["vision.side"] = side
            theirs["vision.side"] = saved.encoder.side if saved.encoder else side
        if saved.encoder and saved.encoder.is_local:  # it is known by its weights, not its place
            place = Path(recipe.vision.encoder)
            was_there = place.is_absolute() or ours["vision.encoder"] == theirs["vision.encoder"]
            if was_there and not place.is_dir():
                place = saved.encoder.seen_from(self.path).folder()
                changes["vision.encoder"] = str(place)
                recipe = with_changes(recipe.model_dump(), changes)
            if saved.encoder.is_in(place):
                del ours["vision.encoder"]
        for key in ours:
            if ours[key] != theirs[key]:
                self._refuse(f"its {key} is {theirs[key]}, not {ours[key]}")
        return recipe, changes

    def begin(self, record: RunRecord) -> None:
        if saved := self.saved:
            if saved.data != record.data:
                self._refuse("it was trained on other pictures or text")
            for key in ("revision", "side"):
                was, now = (getattr(e, key, None) for e in (saved.encoder, record.encoder))
                if was and was != now:
                    self._refuse(f"its vision.{key} is {was}, not {now}")
            before = saved.recipe.flat()
            for key, value in record.recipe.flat().items():
                if value != before.get(key):
                    log.info(
                        "%s is now %s (was %s)", key, *map(json.dumps, (value, before.get(key)))
                    )
        self.write(record)
        for leftover in self.path.rglob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()

    def write(self, record: RunRecord) -> None:
        write_json(self.path / "run.json", {"format": FORMAT_VERSION, **record.model_dump()})

    def report(self, positions: Mapping[str, Position], plot: bool) -> None:
        histories = {stage: position.history for stage, position in positions.items()}
        rows = [{"stage": stage, **row} for stage, history in histories.items() for row in history]
        write_text(self.path / "log.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
        if plot:
            plot_stages(histories, self.path / "curves.png")

    def _read(self) -> tuple[RunRecord | None, int]:
        file = self.path / "run.json"
        if not file.exists():
            check_unused(self.path)
            return None, FORMAT_VERSION
        stored, version = read_versioned_json(file, FORMAT_VERSION)
        if "encoder" not in stored and is_ours(self.path):
            stored["encoder"] = load_settings(self.path)[0].encoder
        return validated(RunRecord, stored, file), version

    def _refuse(self, why: str) -> None:
        raise ParascribeError(f"{self.path}: holds a different run ({why}); give another folder")


def check_unused(folder: Path) -> None:
    if folder.is_file():
        raise ParascribeError(f"{folder}: is a file; the output must be a folder")
    if folder.is_dir() and any(entry.name[0] != "." for entry in folder.iterdir()):
        raise ParascribeError(f"{folder}: holds other files; give a new or empty folder")


def _identity(recipe: Recipe) -> dict[str, object]:
    """The settings that cannot change in the course of a run."""
    writer = recipe.writer
    identity: dict[str, object] = {
        "recipe": recipe.name,
        "size": recipe.size,
        "starting model": recipe.start_from or "none",
        "seed": recipe.seed,
        "list of styles": recipe.styles,
        "meg stage": "meg" in recipe.stages,
        "length.unit": recipe.length.unit,
        "length.hidden": recipe.length.hidden,
        "writer.copy_decoder": writer.copy_decoder,
        "writer.freeze_decoder": writer.freeze_decoder,
        "writer.critic_width": writer.critic_width,
        "twin training": bool(writer.twin_l2 or writer.twin_adversarial),
    }
    for section in ("network", "vision", "text"):
        values = getattr(recipe, section).model_dump(exclude={"dropout", "side"})
        identity |= {f"{section}.{key}": value for key, value in values.items()}
    return identity
