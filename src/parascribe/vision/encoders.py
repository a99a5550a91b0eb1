"""Frozen encoders: a picture becomes regions, and a sentence a vector in the same space."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors import SafetensorError
from torch import Tensor

from parascribe.data.pictures import LOADER_VERSION
from parascribe.errors import ParascribeError, UsageError, reason
from parascribe.files import read_json
from parascribe.hardware import DTYPES, pick_device, pick_precision
from parascribe.vision.hub import quiet_transformers
from parascribe.vision.spec import EncoderSpec

_VISION_TOWERS = {"siglip": "SiglipVisionModel", "clip": "CLIPVisionModel"}


class _Tower:
    """Loads its weights on first use, so a run with a full cache never pays for them."""

    def __init__(
        self, spec: EncoderSpec, precision: str = "auto", device: str | torch.device = "auto"
    ) -> None:
        self.spec = spec
        self.device = pick_device(device)
        self.precision = pick_precision(precision, self.device)
        self.dtype = DTYPES[self.precision]

    @cached_property
    def family(self) -> str:
        return str(read_json(self.spec.folder() / "config.json").get("model_type"))

    def _load(self, class_name: str) -> Any:
        import transformers

        try:
            with quiet_transformers():
                network, report = getattr(transformers, class_name).from_pretrained(
                    self.spec.folder(),
                    dtype=self.dtype,
                    use_safetensors=True,
                    trust_remote_code=False,
                    output_loading_info=True,
                )
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise ParascribeError(
                f"{self.spec.name}: cannot be loaded ({reason(error)})"
            ) from error
        # A missing weight would be random. ViT's pooler is often absent, and is not used.
        if any(not key.startswith("pooler.") for key in report["missing_keys"]):
            raise ParascribeError(f"{self.spec.name}: some of its weights are missing")
        return network.to(self.device).eval().requires_grad_(False)


class PictureEncoder(_Tower):
    """Region 0 is the whole picture; the rest are overlapping windows in reading order."""

    @property
    def identity(self) -> dict[str, object]:
        """Everything that the features depend on, besides the picture."""
        return {**self.spec.model_dump(), "precision": self.precision, "loader": LOADER_VERSION}

    @cached_property
    def network(self) -> Any:
        network = self._load(_VISION_TOWERS.get(self.family, "AutoModel"))
        if network.main_input_name != "pixel_values":
            raise ParascribeError(f"{self.spec.name}: not a supported picture encoder")
        return network

    @torch.inference_mode()
    def encode(self, pictures: Sequence[Image.Image]) -> np.ndarray:
        """Pictures of spec.side pixels square to regions (B, R, D), in float16 as cached."""
        pixels = torch.from_numpy(np.stack([np.asarray(p) for p in pictures])).to(self.device)
        mean, std = (torch.tensor(v, device=self.device) for v in (self.spec.mean, self.spec.std))
        pixels = ((pixels / 255 - mean) / std).permute(0, 3, 1, 2).to(self.dtype)
        # A CPU gains 4% from batches, but rounds differently for each batch size.
        chunks = pixels.split(1) if self.device.type == "cpu" else [pixels]
        return torch.cat([self._regions(chunk) for chunk in chunks]).half().cpu().numpy()

    def _regions(self, pixels: Tensor) -> Tensor:
        hidden = self.network(pixel_values=pixels).last_hidden_state
        if hidden.ndim == 4:  # a convolutional network: (B, D, H, W)
            hidden = hidden.flatten(2).mT
        side = math.isqrt(hidden.shape[1])
        patches = hidden[:, -side * side :]  # any class and register tokens come first
        windows = _windows(side, self.spec.grid).to(self.device)  # (R, side * side)
        if self.family.startswith("siglip"):
            return self._pool_like_siglip(patches, windows)
        regions = (windows / windows.sum(1, keepdim=True)) @ patches.float()
        if hidden.shape[1] > side * side:
            regions[:, 0] = hidden[:, 0]
        return regions

    def _pool_like_siglip(self, patches: Tensor, windows: Tensor) -> Tensor:
        """SigLIP's own pooling head, run once per window, puts each in the space of text."""
        head = getattr(self.network, "vision_model", self.network).head
        probes = head.probe.expand(len(patches), len(windows), -1)
        pooled = head.attention(probes, patches, patches, attn_mask=~windows, need_weights=False)[0]
        return pooled + head.mlp(head.layernorm(pooled))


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
        return {"name": self.spec.name, "revision": self.spec.revision, "text": self.precision}

    @cached_property
    def network(self) -> Any:
        if self.family != "siglip":
            raise UsageError(
                f"{self.spec.name}: has no text half; text without pictures needs a SigLIP encoder"
            )
        return self._load("SiglipTextModel")

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        config = self.network.config
        tokenizer = Tokenizer.from_file(str(self.spec.folder("tokenizer.json") / "tokenizer.json"))
        # The tower was trained on full-length input, and does its summing-up in the padding.
        padding = tokenizer.token_to_id("</s>" if config.vocab_size <= 32_000 else "<pad>")
        tokenizer.enable_truncation(config.max_position_embeddings)
        tokenizer.enable_padding(length=config.max_position_embeddings, pad_id=padding or 0)
        return tokenizer

    @torch.inference_mode()
    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """Sentences to vectors (S, D), in float16 as cached."""
        encoded = self._tokenizer.encode_batch([sentence.lower() for sentence in sentences])
        ids = torch.tensor([sentence.ids for sentence in encoded], device=self.device)
        return self.network(input_ids=ids).pooler_output.half().cpu().numpy()
