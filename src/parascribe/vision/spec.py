"""What a model must remember about its encoder to see pictures the same way again."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from parascribe.core.errors import ParascribeError
from parascribe.core.files import file_digest, read_json
from parascribe.core.hub import cached, fetch

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
_BUNDLED_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
BICUBIC = 3
ENCODER_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


class EncoderSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # on the hub, or an absolute folder
    revision: str  # the hub commit, or the hash of a folder's weights
    side: int = Field(gt=0)  # pictures are squashed to side x side pixels
    resample: int = Field(default=BICUBIC, ge=0, le=5)  # with this filter, as Pillow numbers them
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    grid: int = Field(ge=0)  # the regions are the whole picture and grid x grid windows

    @classmethod
    def find(cls, name: str, grid: int, revision: str | None = None) -> "EncoderSpec":
        """Describe the encoder called `name`, downloading it if need be."""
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
            revision=file_digest(folder / "model.safetensors") if local else folder.name,
            side=side,
            resample=settings.get("resample", BICUBIC),
            mean=_per_channel(settings["image_mean"]),
            std=_per_channel(settings["image_std"]),
            grid=grid,
        )

    def folder(self, *more_files: str) -> Path:
        folder = fetch(self.name, self.revision, (*ENCODER_FILES, *more_files))
        if Path(self.name).is_dir() and file_digest(folder / "model.safetensors") != self.revision:
            raise ParascribeError(f"{self.name}: its weights changed after the model was trained")
        return folder


def _per_channel(value: Any) -> Any:
    return value if isinstance(value, list) else [value] * 3
