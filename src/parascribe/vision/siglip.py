"""SigLIP's two towers, straight from its safetensors file.

transformers has them too, and the tests hold these to its results. But it takes seconds to import,
and it has no way to pool a part of a picture.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor

from parascribe.core.files import read_json
from parascribe.core.kernels import frozen_linear, largest_int8_weight
from parascribe.vision import int8

Layer = Callable[[Tensor], Tensor]


class _Transformer:
    within = ""  # what the names of its weights begin with

    def __init__(self, folder: Path, tower: str, dtype: torch.dtype, device: torch.device) -> None:
        self.dtype, self.device, self.prefix = dtype, device, f"{self.within}{tower}_model."
        self.file = folder / "model.safetensors"
        config = read_json(folder / "config.json").get(f"{tower}_config", {})
        self.heads, self.epsilon = (
            config.get("num_attention_heads", 12),
            config.get("layer_norm_eps", 1e-6),
        )
        if config.get("hidden_act", "gelu_pytorch_tanh") != "gelu_pytorch_tanh":
            raise ValueError(f"unknown activation {config['hidden_act']}")
        self.width, depth = config.get("hidden_size", 768), config.get("num_hidden_layers", 12)
        self.layer_names = [f"encoder.layers.{layer}" for layer in range(depth)]

    def tensor(self, name: str, dtype: torch.dtype | None = None) -> Tensor:
        if ".qkv." in name:  # three layers on the same input, side by side
            return torch.cat([self.tensor(name.replace("qkv", f"{p}_proj"), dtype) for p in "qkv"])
        # Opened anew each time, so that the fp32 originals do not stay mapped in memory.
        with safe_open(self.file, "pt") as file:
            return file.get_tensor(self.prefix + name).to(self.device, dtype or self.dtype)

    def affine(self, name: str, dtype: torch.dtype | None = None) -> int8.Affine:
        return int8.Affine(self.tensor(f"{name}.weight", dtype), self.tensor(f"{name}.bias", dtype))

    def norm(self, name: str) -> Layer:
        weight, bias = self.affine(name)
        return lambda x: F.layer_norm(x, weight.shape, weight, bias, self.epsilon)

    def linear(self, name: str, gelu: bool = False) -> Layer:
        weight, bias = self.affine(name)
        return frozen_linear(weight.flatten(1), bias, gelu)

    def mlp(self, name: str) -> Layer:
        widen, narrow = self.linear(f"{name}.fc1", gelu=True), self.linear(f"{name}.fc2")
        return lambda x: narrow(widen(x))

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        q, k, v = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2) for x in (queries, keys, values)
        )
        if q.is_cpu and mask is None and k.shape[2] < 512:  # the fused kernel is for long ones
            read = ((q * q.shape[-1] ** -0.5) @ k.mT).softmax(-1) @ v
        else:
            read = F.scaled_dot_product_attention(q, k, v, mask)
        return read.transpose(1, 2).flatten(2)

    def block(self, name: str) -> Layer:
        first_norm, second_norm = self.norm(f"{name}.layer_norm1"), self.norm(f"{name}.layer_norm2")
        project, merge = (self.linear(f"{name}.self_attn.{part}") for part in ("qkv", "out_proj"))
        mlp = self.mlp(f"{name}.mlp")

        def run(x: Tensor) -> Tensor:
            x += merge(self.attend(*project(first_norm(x)).chunk(3, -1)))
            return x.add_(mlp(second_norm(x)))

        return run

    def int8_block(self, name: str) -> Layer:
        def layers(part: str) -> int8.Affine:
            return self.affine(f"{name}.{part}", torch.float32)

        return int8.Int8Block(layers, self.attend, self.epsilon, self.dtype)


def _through(layers: Sequence[Layer], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x


def _resized(patches: Tensor, side: int, mode: str) -> Tensor:
    """A square sheet of patches, (B, P, D), to (B, side * side, D)."""
    if (old := math.isqrt(patches.shape[1])) == side:
        return patches
    sheet = patches.unflatten(1, (old, old)).permute(0, 3, 1, 2)
    return F.interpolate(sheet, side, mode=mode).flatten(2).mT


class _PatchTower(_Transformer):
    def __init__(self, folder: Path, dtype: torch.dtype, device: torch.device, quick: bool) -> None:
        """`quick` computes in 8-bit integers where the processor is good at that."""
        super().__init__(folder, "vision", dtype, device)
        fits = device.type == "cpu" and self.width % int8.SPREAD == 0
        if quick and fits and largest_int8_weight() and largest_int8_weight(dtype):
            # Rounding in the first block does as much harm as in all the others.
            first, *rest = self.layer_names
            inner = [self.block(first), int8.rotated, *map(self.int8_block, rest), int8.rotated]
            self.blocks = [*inner, lambda x: x.to(dtype)]
        else:
            self.blocks = list(map(self.block, self.layer_names))
        self.patch = self.tensor("embeddings.patch_embedding.weight").shape[-1]
        self.embed = self.linear("embeddings.patch_embedding")
        self.positions = self.tensor("embeddings.position_embedding.weight")
        self.last_norm = self.norm("post_layernorm")

    def patches(self, pixels: Tensor) -> Tensor:
        """(B, 3, H, W) to (B, patches, D)."""
        size = self.patch
        squares = pixels.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 1, 4, 5)
        # A smaller picture takes the nearest positions: it has never seen blends of them.
        positions = _resized(self.positions[None], squares.shape[1], "nearest-exact")
        embedded = self.embed(squares.flatten(3).flatten(1, 2)) + positions
        return self.last_norm(_through(self.blocks, embedded))


class SmolVLMTower(_PatchTower):
    """SigLIP as SmolVLM tuned it at 512 pixels, and the connector to its language model."""

    within = "model."

    def __init__(self, folder: Path, dtype: torch.dtype, device: torch.device, quick: bool) -> None:
        super().__init__(folder, dtype, device, quick)
        self.merged, self.prefix = read_json(folder / "config.json")["scale_factor"], self.within
        self.project = frozen_linear(self.tensor("connector.modality_projection.proj.weight"), None)

    def image_tokens(self, patches: Tensor) -> Tensor:
        """Each square of merged x merged patches becomes one token: (B, tokens, W). A smaller
        picture's patches are first stretched to the usual number."""
        side = math.isqrt(len(self.positions)) // self.merged
        patches = _resized(patches, side * self.merged, "bilinear")
        squares = patches.unflatten(1, (side, self.merged, side, self.merged)).transpose(2, 3)
        return self.project(squares.flatten(3).flatten(1, 2))


class VisionTower(_PatchTower):
    def __init__(self, folder: Path, dtype: torch.dtype, device: torch.device, quick: bool) -> None:
        super().__init__(folder, dtype, device, quick)
        weight, bias = (
            self.tensor(f"head.attention.in_proj_{part}") for part in ("weight", "bias")
        )
        width = weight.shape[1]
        self.probe = F.linear(self.tensor("head.probe"), weight[:width], bias[:width])
        self.memory = weight[width:], bias[width:]
        self.head = (
            self.linear("head.attention.out_proj"),
            self.norm("head.layernorm"),
            self.mlp("head.mlp"),
        )

    def pool(self, patches: Tensor, windows: Tensor) -> Tensor:
        """The model's own pooling head, once for each window, puts each in the space of text."""
        merge, norm, mlp = self.head
        probes = self.probe.expand(len(patches), len(windows), -1)
        keys, values = F.linear(patches, *self.memory).chunk(2, -1)
        pooled = merge(self.attend(probes, keys, values, windows))
        return pooled + mlp(norm(pooled))

    @cached_property
    def to_text_space(self) -> Layer:
        """What each patch would add to the pooled vector, which can be compared with a word's."""
        parts = ("out_proj.weight", "in_proj_weight")
        merge, project = (self.tensor(f"head.attention.{part}", torch.float32) for part in parts)
        return frozen_linear((merge @ project[-len(merge) :]).to(self.dtype), None)


class TextTower(_Transformer):
    def __init__(self, folder: Path, dtype: torch.dtype, device: torch.device) -> None:
        super().__init__(folder, "text", dtype, device)
        self.blocks = list(map(self.block, self.layer_names))
        self.words = self.tensor("embeddings.token_embedding.weight")
        self.positions = self.tensor("embeddings.position_embedding.weight")
        self.last_norm, self.head = self.norm("final_layer_norm"), self.linear("head")

    def __call__(self, ids: Tensor) -> Tensor:
        """(S, positions) to (S, D)."""
        return self.head(
            self.last_norm(_through(self.blocks, self.words[ids] + self.positions)[:, -1])
        )
