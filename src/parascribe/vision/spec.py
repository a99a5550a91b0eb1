"""What a model must remember about its encoder to see pictures the same way again."""

import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.files import read_json
from parascribe.core.hub import cached, fetch, split_revision, weights_digest
from parascribe.core.plugins import is_import_path, plugin_class
from parascribe.vision.custom import CustomEncoder

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
_BUNDLED_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
BICUBIC = 3
ENCODER_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


class EncoderSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # on the hub, a folder, or an import path
    revision: str  # the hub commit, the hash of a folder's weights, or the path and its version
    side: int = Field(gt=0)  # pictures are squashed to side x side pixels
    resample: int = Field(default=BICUBIC, ge=0, le=5)  # with this filter, as Pillow numbers them
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    grid: int = Field(ge=0)  # the regions are the whole picture and grid x grid windows

    @classmethod
    def find(
        cls, name: str, grid: int, revision: str | None = None, side: int = 0
    ) -> "EncoderSpec":
        """Describe the encoder called `name`, downloading it if need be. `side` 0 is its own."""
        spec = cls._as_made(name, grid, revision)
        if side in (0, spec.side):
            return spec
        config = {} if spec.is_custom else read_json(spec.folder() / "config.json")
        if config.get("model_type") not in ("siglip", "idefics3"):
            raise UsageError(
                f"{name}: sees {spec.side} pixels; vision.side is for SigLIP or SmolVLM"
            )
        if side % (patch := config.get("vision_config", {}).get("patch_size", 16)):
            raise UsageError(f"{name}: vision.side must be a multiple of its patch size, {patch}")
        return spec.model_copy(update={"side": side})

    @classmethod
    def _as_made(cls, name: str, grid: int, revision: str | None) -> "EncoderSpec":
        if is_import_path(name):
            own = plugin_class(name, CustomEncoder)
            looks = {"side": own.side, "mean": own.mean, "std": own.std}
            return cls(name=name, revision=f"{name} {own.version}", grid=0, **looks)
        name, pinned = split_revision(name)
        if pinned and revision and pinned != revision:
            raise UsageError(f"{name}@{pinned}: vision.revision names another, {revision}")
        revision = pinned or revision
        if name == DEFAULT_ENCODER and not revision:
            # Downloaded by its commit, as for the bundled model, it is not cached as "main".
            on_disk = (r for r in ("main", _BUNDLED_REVISION) if cached(name, r, ENCODER_FILES))
            revision = next(on_disk, None)
        folder = fetch(name, revision, ENCODER_FILES)
        local = Path(name).is_dir()
        settings = read_json(folder / "preprocessor_config.json")
        # Settings list a crop and a mean even where these steps are switched off.
        if not settings.get("do_normalize", True):
            settings |= {"image_mean": 0, "image_std": 1}
        crop = settings.get("do_center_crop", True) and settings.get("crop_size")
        size = crop or settings.get("size")
        side = size
        if isinstance(size, dict):
            side = size.get("height") or size.get("shortest_edge")
        if tile := settings.get("max_image_size"):  # SmolVLM sees one tile, unsplit
            side, settings["resample"] = tile["longest_edge"], BICUBIC
        if not side or "image_mean" not in settings or "image_std" not in settings:
            raise ParascribeError(f"{name}: not a picture encoder with a fixed input size")
        return cls(
            name=str(folder.resolve()) if local else name,
            revision=weights_digest(folder / "model.safetensors") if local else folder.name,
            side=side,
            resample=settings.get("resample", BICUBIC),
            mean=_per_channel(settings["image_mean"]),
            std=_per_channel(settings["image_std"]),
            grid=grid,
        )

    @property
    def is_custom(self) -> bool:
        return is_import_path(self.name)

    @property
    def is_local(self) -> bool:
        return len(self.revision) == 64 and not self.is_custom  # a commit's hash has 40 digits

    def custom_class(self) -> type[CustomEncoder]:
        own: type[CustomEncoder] = plugin_class(self.name, CustomEncoder)
        if self.revision != f"{self.name} {own.version}":
            raise ParascribeError(f"{self.name}: its version changed after the model was trained")
        return own

    def folder(self, *more_files: str) -> Path:
        if self.is_custom:
            raise UsageError(f"{self.name}: only encodes pictures; this needs SigLIP or SmolVLM")
        if self.is_local and not Path(self.name).is_dir():
            raise ParascribeError(
                f"{self.name}: the model's encoder is no longer there; put that folder beside the "
                "model's. `parascribe export` makes a model that carries its encoder"
            )
        folder = fetch(self.name, self.revision, (*ENCODER_FILES, *more_files))
        if Path(self.name).is_dir() and not self.is_in(folder):
            raise ParascribeError(f"{self.name}: its weights changed after the model was trained")
        return folder

    def is_in(self, folder: Path) -> bool:
        """Whether `folder` holds this local encoder's very weights."""
        file = folder / "model.safetensors"
        return os.path.isfile(file) and weights_digest(file) == self.revision  # noqa: PTH113

    def seen_from(self, model: Path) -> "EncoderSpec":
        """With a local encoder's present place, for the model in that folder."""
        found = next(filter(self.is_in, self._places(model)), None) if self.is_local else None
        return self.model_copy(update={"name": str(found)}) if found else self

    def _places(self, model: Path) -> Iterator[Path]:
        """Where it was, and where it would be if it had moved with the model, nearest first."""
        if Path(self.name).is_absolute():
            yield Path(self.name)
        old = PureWindowsPath(self.name)  # this reads any system's separators
        parts, here = old.parts[bool(old.anchor) :], model.resolve()
        for base in (here, *here.parents):
            yield from (base.joinpath(*parts[-n:]) for n in range(1, min(len(parts), 16) + 1))


def _per_channel(value: Any) -> Any:
    return value if isinstance(value, list) else [value] * 3
