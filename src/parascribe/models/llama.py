"""A frozen Llama-style language model, straight from its safetensors file.

transformers has one too, and the tests hold this to its results. But it keeps one cache for each
sequence. Here all that is said about a picture is a tree behind one prefix, so drafts that begin
alike are computed once, and checking a drafted sentence needs no second pass.

Sizes: T new tokens in the whole batch, W the model's width, H key-value heads, E a head's width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor

from parascribe.core.errors import UsageError
from parascribe.core.files import read_json
from parascribe.core.hardware import DTYPES, pick_precision
from parascribe.core.streams import batched
from parascribe.models.quantized import ConstantLinear

# Each product, and the stored layers that it joins because they read the same input.
PRODUCTS = {
    "qkv": ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "out": ("self_attn.o_proj",),
    "up": ("mlp.gate_proj", "mlp.up_proj"),
    "down": ("mlp.down_proj",),
}
ROOM = 32  # tokens
PREFIXES_AT_ONCE = 3  # enough to share the reading of the weights, and few enough for the cache
Adapter = Callable[[int, str, Tensor], Tensor | None]  # layer, product, input: what to add


class Forecast(NamedTuple):
    """What is kept of a node's distribution over the next token."""

    likeliest: dict[int, float]  # log-probabilities, the highest first
    entropy: float


@dataclass(eq=False)
class PrefixTree:
    """The key-value cache of one prefix, and of every continuation read so far."""

    keys: list[Tensor]  # for each layer, (H, prefix + nodes + room, E)
    values: list[Tensor]
    prefix: int
    children: dict[tuple[int, int], int] = field(default_factory=dict)  # by parent and token
    paths: dict[int, list[int]] = field(default_factory=lambda: {-1: []})  # from the root, -1
    states: list[Tensor] = field(default_factory=list)  # for each node, (taps + 1, W)
    forecasts: dict[int, "Forecast"] = field(default_factory=dict)  # by node, once computed

    def extended(self, caches: list[Tensor], layer: int, new: Tensor) -> Tensor:
        """A layer's keys or values, ending in the `new` ones of the latest nodes."""
        cache, end = caches[layer], self.prefix + len(self.children)
        start = end - new.shape[1]
        if cache.shape[1] >= end and not torch.is_grad_enabled():
            cache[:, start:end] = new
        else:  # with room for more, since copying at every token would take a tenth of the time
            room = new.new_empty(len(new), ROOM * bool(start), new.shape[2])
            cache = caches[layer] = torch.cat([cache[:, :start], new, room], 1)
        return cache[:, :end]


class Node(NamedTuple):
    tree: PrefixTree
    number: int = -1

    @property
    def is_root(self) -> bool:
        return self.number < 0

    @property
    def state(self) -> Tensor:
        """The residual stream after each tapped layer, and last what the output layer reads."""
        return self.tree.states[self.number]

    def new_root(self) -> "Node":
        """The same prefix with nothing after it, for a pass with gradients."""
        size = self.tree.prefix
        keys, values = ([x[:, :size] for x in part] for part in (self.tree.keys, self.tree.values))
        return Node(PrefixTree(keys, values, size))


@dataclass(frozen=True)
class LlamaConfig:
    layers: int
    width: int
    inner_width: int
    heads: int
    kv_heads: int
    head_width: int
    epsilon: float
    rope_base: float
    image_tokens: int  # for each picture

    @classmethod
    def read(cls, folder: Path) -> "LlamaConfig":
        whole = read_json(folder / "config.json")
        if whole.get("model_type") != "idefics3":
            raise UsageError("a pretrained decoder needs SmolVLM as its vision.encoder")
        text, vision = whole["text_config"], whole["vision_config"]
        return cls(
            layers=text["num_hidden_layers"],
            width=text["hidden_size"],
            inner_width=text["intermediate_size"],
            heads=text["num_attention_heads"],
            kv_heads=text["num_key_value_heads"],
            head_width=text.get("head_dim") or text["hidden_size"] // text["num_attention_heads"],
            epsilon=text["rms_norm_eps"],
            rope_base=text.get("rope_parameters", text)["rope_theta"],
            image_tokens=(vision["image_size"] // vision["patch_size"] // whole["scale_factor"])
            ** 2,
        )

    @property
    def products(self) -> dict[str, tuple[int, int]]:
        """Each one's input and output width."""
        return {
            "qkv": (self.width, (self.heads + 2 * self.kv_heads) * self.head_width),
            "out": (self.heads * self.head_width, self.width),
            "up": (self.width, 2 * self.inner_width),
            "down": (self.inner_width, self.width),
        }


class Llama:
    def __init__(
        self, folder: Path, config: LlamaConfig, precision: str, device: torch.device
    ) -> None:
        """At `auto` precision it computes in 8-bit integers where the processor is good at that."""
        self.device, self.epsilon = device, config.epsilon
        self.heads, self.kv_heads, size = config.heads, config.kv_heads, config.head_width
        self.frequencies = config.rope_base ** -(torch.arange(0, size, 2, device=device) / size)
        dtype, int8 = DTYPES[pick_precision(precision, device)], precision == "auto"

        def stored(name: str) -> Tensor:
            # Opened anew each time, so that the originals do not stay mapped in memory.
            with safe_open(folder / "model.safetensors", "pt") as file:
                return file.get_tensor(f"{name}.weight").to(device, copy=True)

        def product(*names: str) -> Callable[[Tensor], Tensor]:
            return ConstantLinear(lambda: torch.cat([*map(stored, names)]), dtype, int8)

        def output_weights() -> Tensor:
            weights = stored("lm_head").float()
            return weights.sub_(weights.mean(0))  # softmax ignores it, and it uses up 8 bits

        model = "model.text_model"
        layers = [f"{model}.layers.{i}" for i in range(config.layers)]
        self.products = [
            {
                key: product(*(f"{layer}.{name}" for name in names))
                for key, names in PRODUCTS.items()
            }
            for layer in layers
        ]
        self.norms = [
            [stored(f"{layer}.{name}_layernorm").float() for name in ("input", "post_attention")]
            for layer in layers
        ]
        self.embedding, self.last_norm = stored(f"{model}.embed_tokens"), stored(f"{model}.norm")
        self.output = ConstantLinear(output_weights, dtype, int8)

    @torch.no_grad()
    def start(self, prefixes: Sequence[Tensor]) -> list[Node]:
        """Read each prefix's embeddings, (tokens, W), without any adapter."""
        roots: list[Node] = []
        for some in batched(prefixes, PREFIXES_AT_ONCE):
            places = [torch.arange(len(prefix), device=self.device) for prefix in some]
            empty = self.frequencies.new_zeros(self.kv_heads, 0, 2 * len(self.frequencies))
            layers = len(self.norms)
            masks = {
                PrefixTree([empty] * layers, [empty] * layers, len(own)): own[:, None] >= own
                for own in places
            }
            self._run(torch.cat(some), torch.cat(places), masks, None, ())
            roots += map(Node, masks)
        return roots

    def read(
        self,
        starts: Sequence[Node],
        continuations: Sequence[Sequence[int]],
        adapter: Adapter,
        taps: Sequence[int] = (),
    ) -> list[list[Node]]:
        """A node for each token of each continuation. Those not yet known take one pass."""
        new: dict[PrefixTree, dict[int, int]] = {}  # each new node's token
        read: list[list[Node]] = []
        for (tree, number), tokens in zip(starts, continuations, strict=True):
            read.append([])
            for token in tokens:
                parent, number = (
                    number,
                    tree.children.setdefault((number, token), len(tree.children)),
                )
                if number not in tree.paths:
                    tree.paths[number] = [*tree.paths[parent], number]
                    new.setdefault(tree, {})[number] = token
                read[-1].append(Node(tree, number))
        if new:
            ids = [token for nodes in new.values() for token in nodes.values()]
            places = [t.prefix + len(t.paths[n]) - 1 for t, nodes in new.items() for n in nodes]
            masks = {tree: self._mask(tree, list(nodes)) for tree, nodes in new.items()}
            positions = torch.tensor(places, device=self.device)
            states = iter(self._run(self.embedding[ids], positions, masks, adapter, taps))
            for tree, nodes in new.items():
                tree.states += [next(states) for _ in nodes]
        return read

    def _mask(self, tree: PrefixTree, nodes: list[int]) -> Tensor:
        """Each of the nodes sees the prefix, its ancestors and itself."""
        mask = torch.zeros(len(nodes), len(tree.children), dtype=torch.bool)
        for row, number in enumerate(nodes):
            mask.numpy()[row, tree.paths[number]] = True
        return F.pad(mask, (tree.prefix, 0), value=True).to(self.device)

    def _run(
        self,
        x: Tensor,
        positions: Tensor,
        masks: dict[PrefixTree, Tensor],
        adapter: Adapter | None,
        taps: Sequence[int],
    ) -> Tensor:
        """Embeddings (T, W), tree by tree, to states (T, taps + 1, W). The trees' caches grow.
        Without an adapter these are prefixes, of which only the caches are wanted."""
        angles = positions[:, None, None] * self.frequencies
        cos, sin = angles.cos().repeat(1, 1, 2), torch.cat([-angles.sin(), angles.sin()], -1)
        group, sizes = self.heads // self.kv_heads, [len(mask) for mask in masks.values()]
        # The queries that share a key-value head attend as one longer sequence.
        biases = [m.float().log().repeat_interleave(group, 0) for m in masks.values()]

        def product(layer: int, name: str, x: Tensor) -> Tensor:
            y, extra = self.products[layer][name](x), adapter(layer, name, x) if adapter else None
            return y if extra is None else y + extra

        def attend(layer: int, projected: Tensor) -> Tensor:
            heads = projected.unflatten(1, (self.heads + 2 * self.kv_heads, -1))
            turned, values = heads.split([self.heads + self.kv_heads, self.kv_heads], 1)
            turned = turned * cos + turned.roll(turned.shape[-1] // 2, -1) * sin
            queries, keys = turned.split([self.heads, self.kv_heads], 1)
            queries = queries.unflatten(1, (self.kv_heads, group)) * queries.shape[-1] ** -0.5
            queries = queries.transpose(0, 1).flatten(1, 2)  # (H, T * group, E)
            parts = (
                queries.split([size * group for size in sizes], 1),
                *(part.transpose(0, 1).split(sizes, 1) for part in (keys, values)),
            )
            read = []  # a picture at a time, so that its result does not depend on the others
            for tree, bias, q, k, v in zip(masks, biases, *parts, strict=True):
                k, v = tree.extended(tree.keys, layer, k), tree.extended(tree.values, layer, v)
                read.append(torch.baddbmm(bias, q, k.mT).softmax(-1).bmm(v))
            return torch.cat(read, 1).unflatten(1, (-1, group)).transpose(0, 1).flatten(1)

        x, tapped = x.float(), []
        with torch.autocast(self.device.type, enabled=False):  # the products have their own types
            for layer, (first, second) in enumerate(self.norms):
                projected = product(layer, "qkv", self._normalised(x) * first)
                read = attend(layer, projected)
                if adapter is None and layer + 1 == len(self.norms):
                    return x
                x = x + product(layer, "out", read)
                gate, up = product(layer, "up", self._normalised(x) * second).chunk(2, -1)
                x = x + product(layer, "down", F.silu(gate) * up)
                if layer + 1 in taps:
                    tapped.append(self._normalised(x))
        return torch.stack([*tapped, self._normalised(x) * self.last_norm], 1)

    def _normalised(self, x: Tensor) -> Tensor:
        return x * (x.square().mean(-1, keepdim=True) + self.epsilon).rsqrt()
