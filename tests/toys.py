"""Small stand-ins for real encoders, pictures and features."""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from parascribe.data.tokenizer import EOS, FIRST_WORD
from parascribe.data.vocabulary import SPECIALS, Vocabulary
from parascribe.models.batch import Regions, TextBatch
from parascribe.models.meg import MEG
from parascribe.models.pag import PaG
from parascribe.models.paracnn import ParaCNN
from parascribe.models.settings import NetworkSettings, Shape

EXAMPLES = Path(__file__).parents[1] / "examples"
COLOURS = {
    "red": (220, 30, 30),
    "green": (30, 200, 30),
    "blue": (30, 30, 220),
    "yellow": (230, 230, 30),
}
THINGS = {"red": "barn", "green": "meadow", "blue": "lake", "yellow": "taxi"}
TINY = {
    "network.width": 32,
    "network.embedding": 16,
    "network.dropout": 0.1,
    "network.heads": 2,
    "batch_size": 8,
    "learning_rate": 0.01,
    "min_steps": 0,
    "patience": 0,
    "precision": "fp32",
    "device": "cpu",
    "decoding.max_sentence_tokens": 12,
}


def as_flags(settings):
    return [
        part for key, value in settings.items() for part in ("--set", f"{key}={json.dumps(value)}")
    ]


def paragraph_about(colour, number=0):
    extra = " Nobody is in sight." * (number % 2)
    return f"The picture is {colour}. A {THINGS[colour]} fills it from edge to edge.{extra}"


def picture_of(colour, seed=0):
    noise = np.random.default_rng(seed).integers(-25, 25, (40, 48, 3))
    return Image.fromarray((np.array(COLOURS[colour]) + noise).astype(np.uint8))


def make_pictures(folder, each=8):
    folder.mkdir(exist_ok=True)
    for colour in COLOURS:
        for number in range(each):
            picture_of(colour, number).save(folder / f"{colour}{number}.png")
            (folder / f"{colour}{number}.txt").write_text(paragraph_about(colour, number))
    return folder


def make_features(folder, width=12, count=40):
    """A data set in Stanford's layout, with a varying number of regions for each image."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(len(COLOURS), width))
    (folder / "features").mkdir(parents=True)
    rows = []
    for image in range(count):
        regions = centres[image % 4] + 0.3 * random.normal(size=(2 + image % 5, width))
        np.save(folder / "features" / f"{image}.npy", regions.astype(np.float32))
        text = paragraph_about(list(COLOURS)[image % 4], image // 4)
        rows.append({"url": f"{image}.jpg", "image_id": image, "paragraph": text})
    (folder / "paragraphs_v1.json").write_text(json.dumps(rows))
    ids = list(range(count))
    for split, part in {"train": ids[:-12], "val": ids[-12:-6], "test": ids[-6:]}.items():
        (folder / f"{split}_split.json").write_text(json.dumps(part))
    return folder


def make_encoder(folder, words):
    """A SigLIP with random weights, 32 wide."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import SiglipConfig, SiglipModel

    sizes = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    ids = {word: i for i, word in enumerate(["<unk>", "</s>", *words, *THINGS.values()])}
    text = {
        "vocab_size": len(ids),
        "max_position_embeddings": 12,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }
    torch.manual_seed(0)
    config = SiglipConfig(
        vision_config={**sizes, "image_size": 32, "patch_size": 8}, text_config=sizes | text
    )
    SiglipModel(config).save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel(ids, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    preprocessing = {
        "size": {"height": 32, "width": 32},
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return folder


def weights(folder):
    return load_file(folder / "weights.safetensors")


def same_weights(ours, theirs, prefix=""):
    names = [name for name in ours if name.startswith(prefix)]
    return bool(names) and all(torch.equal(ours[name], theirs[name]) for name in names)


VOCABULARY = Vocabulary(
    tokens=[*SPECIALS, "the", "dog", "dogs", "cat", "runs", "sits", "here", ","]
)
SHAPE = Shape(features=6, vocabulary=len(VOCABULARY))
VARIANTS = {
    "pag": {"kind": "pag"},
    "paracnn": {},
    "no-context": {"context": "none"},
    "attention": {"visual_attention": True, "context": "self-attention"},
    "transformer": {"words": "transformer"},
    "rnn-cnn": {"topics": "rnn", "context": "none"},
    "rnn-rnn": {"topics": "rnn", "words": "rnn", "context": "none"},
}


def network(variant):
    torch.manual_seed(0)
    chosen = {"kind": "paracnn", **VARIANTS["pag" if variant == "meg" else variant]}
    settings = NetworkSettings(width=16, embedding=8, heads=2, dropout=0, **chosen)
    kind = {"meg": MEG, "pag": PaG}.get(variant, ParaCNN)
    return kind(settings, SHAPE).eval()


def some_regions(counts=(3, 5, 2), seed=0):
    random = np.random.default_rng(seed)
    return Regions.stack([3 * random.normal(size=(count, SHAPE.features)) for count in counts])


def some_paragraphs(lengths=((4, 2, 6), (3,), (5, 1))):
    random = np.random.default_rng(1)
    return [
        [[*random.integers(FIRST_WORD, len(VOCABULARY), n).tolist(), EOS] for n in p]
        for p in lengths
    ]


def some_text():
    return TextBatch.of(some_paragraphs())
