import base64
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from toys import EXAMPLES, picture_of
from transformers import SiglipModel

import parascribe
from parascribe import ParascribeError
from parascribe.core import kernels
from parascribe.data.pictures import load_picture
from parascribe.vision.encoders import PictureEncoder, SentenceEncoder
from parascribe.vision.extract import cache_pictures, encode_pictures
from parascribe.vision.imported import FeatureFile, index_features
from parascribe.vision.space import unit
from parascribe.vision.spec import DEFAULT_ENCODER, EncoderSpec

REGIONS = np.arange(15, dtype=np.float32).reshape(3, 5)


def test_reads_every_precomputed_layout(tmp_path):
    np.save(tmp_path / "1.npy", REGIONS)
    np.savez(tmp_path / "2.jpg.npz", bbox=np.zeros((3, 4)), feat=REGIONS)
    np.savez(tmp_path / "3.npz", anything=REGIONS.astype(np.float16))
    rows = [
        f"{i}\t640\t480\t{len(r)}\tAAAA\t{base64.b64encode(r).decode()}\r\n"
        for i, r in [(4, REGIONS[:1]), (5, REGIONS)]
    ]
    (tmp_path / "part.tsv.0").write_text("".join(rows))
    index = index_features(tmp_path)
    assert all(
        np.array_equal(index.find(name).load(), REGIONS) for name in ["1.jpg", "2", "3", "5"]
    )
    assert index.find("4").load().shape == (1, 5) and index.find("6") is None


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (REGIONS * np.nan, "not finite"),
        (np.array([1e300]), "not finite"),
        (np.array([{}]), "unreadable"),
        (np.zeros((0, 5)), "expected numbers"),
    ],
)
def test_refuses_bad_features_by_name(tmp_path, array, message):
    np.save(tmp_path / "17.npy", array)
    with pytest.raises(ParascribeError, match=rf"17\.npy: .*{message}"):
        FeatureFile(str(tmp_path / "17.npy")).load()


def test_cache_goes_by_content_and_settings_and_mends_itself(tmp_path, encoder, monkeypatch):
    ours = PictureEncoder(EncoderSpec.find(str(encoder), 2), "fp32")
    for name, seed in {"a.png": 70, "copy.png": 70, "b.png": 71}.items():
        picture_of("red", seed).save(tmp_path / name)
    paths = [tmp_path / name for name in ("a.png", "copy.png", "b.png")]
    a, copy, b = cache_pictures(ours, paths)
    assert a == copy != b
    for other in (
        PictureEncoder(ours.spec, "bf16"),
        PictureEncoder(EncoderSpec.find(str(encoder), 1), "fp32"),
    ):
        assert cache_pictures(other, paths[:1]) != [a]

    whole, encoded, encode = np.load(b), [], ours.encode
    os.truncate(b, 200)
    monkeypatch.setattr(ours, "encode", lambda images: encoded.extend(images) or encode(images))
    cache_pictures(ours, paths)
    assert len(encoded) == 1 and np.array_equal(np.load(b), whole)


def test_patches_are_the_towers_last_layer(encoder):
    ours = PictureEncoder(EncoderSpec.find(str(encoder), 2), "fp32", "cpu")
    picture = picture_of("red").resize((32, 32))
    regions, patches = ours.encode_with_patches([picture])
    pixels = torch.tensor(np.array(picture)).permute(2, 0, 1)[None] / 127.5 - 1
    theirs = SiglipModel.from_pretrained(encoder).vision_model(pixels).last_hidden_state
    assert regions.shape == (1, 5, 32) and torch.allclose(patches, theirs, atol=1e-4)


def test_pictures_are_resized_as_the_encoders_settings_say(encoder, tmp_path):
    file = shutil.copytree(encoder, tmp_path / "bilinear") / "preprocessor_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"resample": 2}))
    ours, bicubic = (PictureEncoder(EncoderSpec.find(str(f), 1)) for f in (file.parent, encoder))
    (regions,) = encode_pictures(ours, [picture := picture_of("red")])
    resized = [picture.resize((32, 32), how) for how in (Image.BILINEAR, Image.BICUBIC)]
    assert [np.array_equal(regions, r) for r in ours.encode(resized)] == [True, False]
    assert ours.identity != bicubic.identity


def test_the_bundled_model_needs_no_private_call_of_torch(monkeypatch):
    def forget():
        kernels.has_packed_linear.cache_clear()
        kernels.largest_int8_weight.cache_clear()

    try:
        with monkeypatch.context() as patch:
            patch.setattr(torch.ops, "mkldnn", object())
            patch.setattr(torch.ops, "onednn", object())
            for name in dir(torch.cpu):
                if name.startswith("_is_") or name == "get_capabilities":
                    patch.delattr(torch.cpu, name)
            forget()
            assert (
                "cat" in parascribe.load("bundled", "cpu").describe(EXAMPLES / "cat.jpg").paragraph
            )
            assert not kernels.has_packed_linear(torch.float32)
    finally:
        forget()


def test_real_siglip_matches_transformers_and_shares_a_space_with_text():
    spec = EncoderSpec.find(DEFAULT_ENCODER, 3)
    encoder = PictureEncoder(spec, "fp32", "cpu")
    photos = [load_picture(EXAMPLES / f"{name}.jpg", spec.side) for name in ("cat", "rocket")]
    regions = encoder.encode(photos).astype(np.float32)
    pixels = torch.tensor(np.array(photos[0])).permute(2, 0, 1)[None] / 127.5 - 1
    assert regions.shape == (2, 10, 768)
    theirs = SiglipModel.from_pretrained(spec.folder()).requires_grad_(False)
    assert np.allclose(regions[0, 0], theirs.vision_model(pixels).pooler_output[0], atol=0.01)
    assert (unit(PictureEncoder(spec).encode(photos).astype(np.float32)) * unit(regions)).sum(
        -1
    ).min() > 0.99
    ids = torch.tensor(
        [[260, 4333, 269, 1712] + [1] * 60]
    )  # transformers' tokens for this sentence
    ours = SentenceEncoder(spec, "fp32", "cpu").encode(["The sky is blue."])
    assert np.allclose(ours, theirs.text_model(ids).pooler_output, atol=0.01)
    sentences = SentenceEncoder(spec).encode(["A cat.", "A rocket on its launch pad."])
    assert (regions[:, 0] @ sentences.T).argmax(1).tolist() == [0, 1]


def test_real_dinov2_tells_pictures_apart():
    spec = EncoderSpec.find("facebook/dinov2-small", 2)
    cat, rocket = (load_picture(EXAMPLES / f"{name}.jpg", spec.side) for name in ("cat", "rocket"))
    regions = PictureEncoder(spec).encode([cat, cat.rotate(10), rocket]).astype(np.float32)
    assert regions.shape == (3, 5, 384)
    assert regions[0, 0] @ regions[1, 0] > 2 * regions[0, 0] @ regions[2, 0]


def test_offline_without_the_encoder_is_one_line(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "parascribe", "describe", "--model=bundled", EXAMPLES / "cat.jpg"],
        env={**os.environ, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"hf download {DEFAULT_ENCODER}" in result.stderr.splitlines()[-1]


@pytest.mark.skipif(not kernels.largest_int8_weight(), reason="8-bit integers need an x86 CPU")
@pytest.mark.parametrize("instructions", ["ALL", "AVX2"])
def test_integers_stay_close_to_fp32_on_photos_and_on_extremes(instructions):
    script = """
import sys, numpy as np, torch
from PIL import Image
from parascribe.vision.encoders import PictureEncoder
from parascribe.vision.space import unit
from parascribe.vision.spec import DEFAULT_ENCODER, EncoderSpec
if sys.argv[1] == "AVX2":
    torch.cpu.get_capabilities = dict
noise = np.random.default_rng(0).integers(256, size=(224, 224, 3), dtype=np.uint8)
pictures = [Image.open(sys.argv[2]).resize((224, 224)), Image.new("RGB", (224, 224))]
pictures.append(Image.fromarray(noise))
spec = EncoderSpec.find(DEFAULT_ENCODER, 3)
a, b = (unit(PictureEncoder(spec, p, "cpu").encode(pictures).astype("f")) for p in ("auto", "fp32"))
print((a * b).sum(-1).min())
"""
    command = [sys.executable, "-c", script, instructions, EXAMPLES / "cat.jpg"]
    cosine = subprocess.check_output(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": instructions})
    assert 0.99 < float(cosine) < 0.99999
