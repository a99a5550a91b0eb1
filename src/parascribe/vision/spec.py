"""What a model must remember about its encoder to see pictures the same way again."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from parascribe.errors import ParascribeError
from parascribe.files import file_digest, read_json
from parascribe.vision.hub import fetch

DEFAULT_ENCODER = "google/siglip-base-patch16-224"
ENCODER_FILES = ("config.json", "preprocessor_config.json", "model.safetensors")


class EncoderSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str  # on the hub, or an absolute folder
    revision: str  # the hub commit, or the hash of a folder's weights
    side: int = Field(gt=0)  # pictures are squashed to side x side pixels
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    grid: int = Field(ge=0)  # the regions are the whole picture and grid x grid windows

    @classmethod
    def find(cls, name: str, grid: int, revision: str | None = None) -> "EncoderSpec":
        """Describe the encoder called `name`, downloading it if need be."""
        folder = fetch(name, revision, ENCODER_FILES)
        local = Path(name).is_dir()
        settings = read_json(folder / "preprocessor_config.json")
        size = settings.get("crop_size") or settings.get("size")
        side = size.get("height", size.get("shortest_edge")) if isinstance(size, dict) else size
        if not side or "image_mean" not in settings or "image_std" not in settings:
            raise ParascribeError(f"{name}: not a picture encoder with a fixed input size")
        return cls(
            name=str(folder.resolve()) if local else name,
            revision=file_digest(folder / "model.safetensors") if local else folder.name,
            side=side,
            mean=settings["image_mean"],
            std=settings["image_std"],
            grid=grid,
        )

    def folder(self, *more_files: str) -> Path:
        folder = fetch(self.name, self.revision, (*ENCODER_FILES, *more_files))
        if Path(self.name).is_dir() and file_digest(folder / "model.safetensors") != self.revision:
            raise ParascribeError(f"{self.name}: its weights changed after the model was trained")
        return folder
