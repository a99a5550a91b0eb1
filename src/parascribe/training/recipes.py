"""Recipes: TOML files that build on one another, and the changes that a caller makes to them."""

import os
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from parascribe.core.errors import ParascribeError, UsageError, reason
from parascribe.core.files import read_text
from parascribe.core.plugins import import_plugin, is_import_path
from parascribe.models.settings import validated
from parascribe.training.settings import Recipe

BUILT_IN = Path(__file__).parent.parent / "recipes"
DEFAULT_RECIPE = "default"
Values = dict[str, Any]
_BAD_TOML = (ValueError, RecursionError)  # not only TOMLDecodeError: huge numbers, deep brackets


def recipe_names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.toml"))


def load_recipe(name: str | Path, changes: Mapping[str, Any] | None = None) -> Recipe:
    """A built-in recipe or a TOML file, with `changes` such as {"writer.epochs": 3}."""
    changes = spelled_out(changes or {})
    layers = _layers(name, Path(), ())
    sizes = [layer["size"] for layer in [*layers, changes] if "size" in layer]
    values = Recipe(name="").model_dump()  # so that one reward weight can be changed alone
    for layer in layers:
        paper = layer.pop("paper", {})
        values = _merged(_merged(values, layer), paper if sizes[-1:] == ["paper"] else {})
    values["name"] = Path(name).stem
    try:
        return with_changes(values, changes)
    except UsageError:
        validated(Recipe, values, name)  # if the file is at fault, name it
        raise


def import_named(name: str | Path | None, changes: Mapping[str, Any]) -> None:
    """Import the plugins in a recipe and changes that the user gave, never a stored run's."""
    named = {}
    for layer in [*(_layers(name, Path(), ()) if name else []), *_nested(changes)]:
        for section, key in (("network", "kind"), ("vision", "encoder")):
            if isinstance(own := layer.get(section), dict) and key in own:
                named[key] = str(own[key])
    for path in filter(is_import_path, named.values()):
        import_plugin(path)


def _nested(changes: Mapping[str, Any]) -> Iterator[Values]:
    for key, value in spelled_out(changes).items():
        for part in reversed(key.split(".")):
            value = {part: value}
        yield value


def with_changes(values: Values, changes: Mapping[str, Any]) -> Recipe:
    for key, nested in zip(spelled_out(changes), _nested(changes), strict=True):
        if key in ("decoding.words", "decoding.sentences"):  # one replaces the other
            nested = _merged({"decoding": {"words": 0, "sentences": 0}}, nested)
        values = _merged(values, nested)
    return validated(Recipe, values)


def spelled_out(changes: Mapping[str, Any]) -> Values:
    """A bare name such as "epochs" stands for that setting in every section that has it."""
    full: Values = {}
    for key, value in changes.items():
        sections = [
            section
            for section, field in Recipe.model_fields.items()
            if isinstance(field.default, BaseModel) and key in type(field.default).model_fields
        ]
        keys = [f"{section}.{key}" for section in sections if key not in Recipe.model_fields]
        full.update(dict.fromkeys(keys or [key], str(value) if isinstance(value, Path) else value))
    return full


def parse_assignments(assignments: Iterable[str]) -> Values:
    """KEY=VALUE, where a value is TOML or else plain text."""
    changes: Values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise UsageError(f"{assignment}: expected KEY=VALUE")
        try:
            changes[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except _BAD_TOML:
            changes[key.strip()] = text.strip()
    return changes


def _layers(name: str | Path, beside: Path, children: tuple[Path, ...]) -> list[Values]:
    """The recipe's files, the most basic first."""
    path = BUILT_IN / f"{name}.toml" if name in recipe_names() else beside / name
    if not os.path.isfile(path):  # noqa: PTH113 - Path raises on a name that is too long
        asked = f"{children[-1]}: extends {name}" if children else name
        raise UsageError(f"{asked}: no such recipe or file; `parascribe recipes` lists them")
    if path.resolve() in children:
        raise ParascribeError(f"{path}: the recipe extends itself")
    try:
        layer = tomllib.loads(read_text(path))
    except _BAD_TOML as error:
        raise ParascribeError(f"{path}: not valid TOML ({reason(error)})") from error
    if not layer:
        raise ParascribeError(f"{path}: the recipe is empty")
    parent = layer.pop("extends", "")
    if not isinstance(parent, str) or not isinstance(layer.get("paper", {}), dict):
        raise ParascribeError(f"{path}: extends must name one recipe, and paper must be a table")
    return [*(_layers(parent, path.parent, (*children, path.resolve())) if parent else []), layer]


def _merged(base: Values, over: Mapping[str, Any]) -> Values:
    both = {
        key: _merged(base[key], value)
        for key, value in over.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return {**base, **over, **both}
