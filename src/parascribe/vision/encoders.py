"""Frozen encoders: a picture becomes regions, and a sentence a vector in the same space."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor

from parascribe.core.errors import ParascribeError, UsageError, reason
from parascribe.core.files import read_json
from parascribe.core.hardware import DTYPES, pick_device, pick_precision
from parascribe.core.hub import quiet_transformers
from parascribe.vision.patches import with_colours
from parascribe.vision.siglip import SmolVLMTower, TextTower, VisionTower
from parascribe.vision.spec import EncoderSpec


class _Tower:
    """Loads its weights on first use, so a run with a full cache never pays for them."""

    def __init__(
        self, spec: EncoderSpec, precision: str = "auto", device: str | torch.device = "auto"
    ) -> None:
        self.spec = spec
        self.device = pick_device(device)
        self.precision = pick_precision(precision, self.device)
        self.dtype, self.quick = DTYPES[self.precision], precision == "auto"

    @cached_property
    def family(self) -> str:
        if self.spec.is_custom:
            return "custom"
        return str(read_json(self.spec.folder() / "config.json").get("model_type"))

    @contextmanager
    def _loading(self) -> Iterator[Path]:
        try:
            yield self.spec.folder()
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise ParascribeError(
                f"{self.spec.name}: cannot be loaded ({reason(error)})"
            ) from error


class PictureEncoder(_Tower):
    """Region 0 is the whole picture; the rest are overlapping windows in reading order.
    SmolVLM's regions are its image tokens instead."""

    @property
    def identity(self) -> dict[str, object]:
        """All that the features depend on, besides the picture and its `loader_key`."""
        return {
            **self.spec.model_dump(exclude={"name"}, exclude_defaults=True),
            "precision": self.precision,
            **({"quick": True} if self.quick else {}),
            **({"code": self.spec.custom_class().source_digest()} if self.spec.is_custom else {}),
        }

    @cached_property
    def network(self) -> Any:
        if self.spec.is_custom:
            return self.spec.custom_class()().to(self.device, self.dtype).eval()
        with self._loading() as folder:
            if tower := {"siglip": VisionTower, "idefics3": SmolVLMTower}.get(self.family):
                return tower(folder, self.dtype, self.device, self.quick)
            return _from_transformers(folder, self.family, self.dtype).to(self.device)

    def encode(self, pictures: Sequence[Image.Image]) -> np.ndarray:
        """Pictures, squashed to a square, to regions (B, R, D), in float16 as cached."""
        return self.encode_with_patches(pictures)[0]

    @torch.inference_mode()
    def encode_with_patches(self, pictures: Sequence[Image.Image]) -> tuple[np.ndarray, Tensor]:
        """The regions, and the last layer's patches (B, P, D) in reading order, on the device."""
        squares = [p.resize((self.spec.side,) * 2, self.spec.resample) for p in pictures]
        pixels = torch.from_numpy(np.stack(list(map(np.asarray, squares)))).to(self.device)
        mean, std = (torch.tensor(v, device=self.device) for v in (self.spec.mean, self.spec.std))
        pixels = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2).to(self.dtype)
        # A CPU gains 4% from batches, but rounds differently for each batch size.
        chunks = pixels.split(1) if self.device.type == "cpu" else [pixels]
        regions, patches = zip(*map(self._features, chunks), strict=True)
        return torch.cat(regions).half().cpu().numpy(), torch.cat(patches)

    @torch.inference_mode()
    def encode_in_detail(self, pictures: Sequence[Image.Image]) -> list[tuple[np.ndarray, ...]]:
        """Each picture's regions, and its patches as a colour binder reads them. SigLIP only."""
        if self.family != "siglip":
            raise UsageError(f"{self.spec.name}: naming colours needs a SigLIP encoder")
        return [
            (regions, with_colours(self.network.to_text_space(patches), picture))
            for regions, patches, picture in zip(
                *self.encode_with_patches(pictures), pictures, strict=True
            )
        ]

    def _features(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        if self.spec.is_custom:
            if (regions := self.network(pixels)).ndim != 3:
                raise ParascribeError(f"{self.spec.name}: must give (pictures, regions, width)")
            return regions, regions
        if self.family == "idefics3":
            patches = self.network.patches(pixels)
            return self.network.image_tokens(patches), patches
        is_siglip = self.family == "siglip"
        hidden = (
            self.network.patches(pixels) if is_siglip else self.network(pixels).last_hidden_state
        )
        if hidden.ndim == 4:  # a convolutional network: (B, D, H, W)
            hidden = hidden.flatten(2).mT
        side = math.isqrt(hidden.shape[1])
        patches = hidden[:, -side * side :]  # any class and register tokens come first
        windows = _windows(side, self.spec.grid).to(self.device)  # (R, side * side)
        if is_siglip:
            return self.network.pool(patches, windows), patches
        regions = (windows / windows.sum(1, keepdim=True)) @ patches.float()
        if hidden.shape[1] > side * side:
            regions[:, 0] = hidden[:, 0]
        return regions, patches


def _from_transformers(folder: Path, family: str, dtype: torch.dtype) -> Any:
    from transformers import AutoModel, CLIPVisionModel

    kind: Any = CLIPVisionModel if family == "clip" else AutoModel
    with quiet_transformers():
        network, report = kind.from_pretrained(
            folder,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    if network.main_input_name != "pixel_values":
        raise ValueError("not a picture encoder")
    # A missing weight would be random. ViT's pooler is often absent, and is not used.
    if any(not key.startswith("pooler.") for key in report["missing_keys"]):
        raise ValueError("some of its weights are missing")
    return network.eval()


def _windows(side: int, grid: int) -> Tensor:
    """Masks over a side x side sheet of patches: all of it, then each window."""
    width = math.ceil(side * 1.25 / grid) if grid > 1 else side
    starts = torch.linspace(0, side - width, grid).round()
    offsets = torch.arange(side) - starts[:, None]
    bands = (offsets >= 0) & (offsets < width)  # (grid, side)
    cells = (bands[:, None, :, None] & bands[None, :, None, :]).reshape(grid * grid, side * side)
    return F.pad(cells, (0, 0, 1, 0), value=True)


class SentenceEncoder(_Tower):
    """SigLIP's text tower."""

    @property
    def identity(self) -> dict[str, object]:
        return {"revision": self.spec.revision, "text": self.precision}

    @cached_property
    def network(self) -> Any:
        if self.family != "siglip":
            raise UsageError(
                f"{self.spec.name}: has no text half; text without pictures needs a SigLIP encoder"
            )
        with self._loading() as folder:
            return TextTower(folder, self.dtype, self.device)

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        length, is_first_siglip = len(self.network.positions), len(self.network.words) <= 32_000
        tokenizer = Tokenizer.from_file(str(self.spec.folder("tokenizer.json") / "tokenizer.json"))
        # The tower was trained on full-length input, and does its summing-up in the padding.
        padding = tokenizer.token_to_id("</s>" if is_first_siglip else "<pad>")
        tokenizer.enable_truncation(length)
        tokenizer.enable_padding(length=length, pad_id=padding or 0)
        return tokenizer

    @torch.inference_mode()
    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """Sentences to vectors (S, D), in float16 as cached."""
        encoded = self._tokenizer.encode_batch([sentence.lower() for sentence in sentences])
        ids = torch.tensor([sentence.ids for sentence in encoded], device=self.device)
        return self.network(ids).half().cpu().numpy()
