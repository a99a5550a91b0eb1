import json
import shutil
import socket
import sys
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file, save_file
from toys import EXAMPLES

import parascribe
from parascribe.captioners.prompted import whole_sentences
from parascribe.core import hub
from parascribe.core.distributed import Distributed
from parascribe.generation.options import DecodingOptions
from parascribe.training.recipes import load_recipe
from parascribe.vision.spec import DEFAULT_ENCODER, ENCODER_FILES, EncoderSpec

TEXT = "a **cat** naps. It is grey. It is grey. Dogs bark. It seems to"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (TEXT, {}, "A cat naps. It is grey. Dogs bark."),
        (TEXT, {"words": 4}, "A cat naps. It is grey."),
        (TEXT, {"sentences": 2, "forbid": ["grey"]}, "A cat naps. Dogs bark."),
        ("a cat on a mat", {}, "A cat on a mat."),
    ],
)
def test_ends_on_a_whole_sentence(text, options, expected):
    assert " ".join(s.text for s in whole_sentences(text, DecodingOptions(**options))) == expected


def test_a_hub_model_works_behind_the_same_interface():
    model = parascribe.load("HuggingFaceTB/SmolVLM-256M-Instruct")
    pictures = [EXAMPLES / "cat.jpg", b"junk", EXAMPLES / "coffee.jpg"]
    cat, junk, coffee = model.describe_many(
        pictures, prompt="What is this?", opening="Here is a", sentences=1
    )
    assert (
        cat.paragraph.startswith("Here is a")
        and "cat" in cat.paragraph
        and "cup" in coffee.paragraph
    )
    assert isinstance(junk, parascribe.Failure) and cat.sentences[0].confidence is None


def test_a_models_own_code_is_never_run(tmp_path):
    classes = ("AutoConfig", "AutoProcessor", "AutoModelForImageTextToText")
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "mine", "auto_map": dict.fromkeys(classes, "mine.Mine")})
    )
    (tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(parascribe.ParascribeError, match="without running its code"):
        parascribe.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def llava(tmp_path):
    """A tiny chat model. As Llama's does, its tokeniser adds a start token and cannot pad."""
    import transformers as hf
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    ids = {word: i for i, word in enumerate(["<unk>", "<s>", "</s>", "<image>", "cat"])}
    words = Tokenizer(models.WordLevel(ids, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    words.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    words.add_special_tokens(["<image>"])
    hf.LlavaProcessor(
        hf.CLIPImageProcessor(size=16, crop_size=16),
        hf.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>", eos_token="</s>"),
        patch_size=8,
        chat_template="{{ bos_token }}<image> cat",
    ).save_pretrained(tmp_path)
    sizes = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = hf.LlavaConfig(
        vision_config=hf.CLIPVisionConfig(**sizes, image_size=16, patch_size=8),
        text_config=hf.LlamaConfig(**sizes, vocab_size=len(ids)),
        image_token_index=ids["<image>"],
    )
    hf.LlavaForConditionalGeneration(config).save_pretrained(tmp_path)
    return tmp_path


def test_a_chat_has_one_start_token_and_no_empty_forbidden_phrase(llava):
    model = parascribe.load(llava)
    model.network.generate = generate = Mock(wraps=model.network.generate)
    model.describe(EXAMPLES / "cat.jpg", words=1, forbid=["", "cat"])
    assert generate.call_args.kwargs["input_ids"].tolist() == [[1, 3, 3, 3, 3, 4]]


@pytest.mark.parametrize("prompt", [None, "cat cat"])
def test_without_a_chat_template_the_prompt_stays_out_of_the_text(llava, prompt):
    (llava / "chat_template.jinja").unlink()
    model = parascribe.load(llava)
    model.processor.tokenizer.add_tokens(["naps"])

    def generate(input_ids, **_):
        assert input_ids.tolist()[0].count(3) == 4  # the picture has its place
        return torch.cat([input_ids, torch.tensor([[5]])], 1)

    model.network.generate = generate
    assert model.describe(EXAMPLES / "cat.jpg", prompt=prompt).paragraph == "Naps."
    assert (
        model.describe(EXAMPLES / "cat.jpg", prompt=prompt, opening="cat").paragraph == "Cat naps."
    )


def test_a_package_that_a_processor_needs_is_named(llava):
    if "torchvision" in sys.modules:
        pytest.skip("torchvision is installed")
    settings = json.loads((llava / "processor_config.json").read_text())
    settings["processor_class"] = "LlavaOnevisionProcessor"
    settings["video_processor"] = {"video_processor_type": "LlavaOnevisionVideoProcessor"}
    (llava / "processor_config.json").write_text(json.dumps(settings))
    with pytest.raises(parascribe.ParascribeError, match=r"run pip install torchvision$"):
        parascribe.load(llava)


@pytest.mark.parametrize("absent", ["tokenizer*", "*processor*", "nothing"])
def test_a_partly_cached_model_is_completed(llava, snapshot, monkeypatch, absent):
    def copy(pattern):
        for file in set(llava.glob("*.*")) - set(llava.glob(pattern)):
            shutil.copy(file, snapshot)
        return snapshot

    (refs := copy(absent).parents[1] / "refs").mkdir()
    (refs / "main").write_text(snapshot.name)
    monkeypatch.setattr(hub, "download", download := Mock(side_effect=lambda *_: copy("nothing")))
    assert parascribe.load("a/b").processor.tokenizer("cat").input_ids == [1, 4]
    assert download.call_count == (absent != "nothing")


def test_missing_weights_are_not_made_up(llava):
    weights = load_file(llava / "model.safetensors")
    kept = {name: weight.clone() for name, weight in weights.items() if "projector" not in name}
    save_file(kept, llava / "model.safetensors")
    with pytest.raises(parascribe.ParascribeError, match="weights are missing"):
        parascribe.load(llava)


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """The folder of model a/b in a download cache of its own, with the network forbidden."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("used the network"))
    (folder := tmp_path / "models--a--b/snapshots" / ("0" * 40)).mkdir(parents=True)
    return folder


def write_encoder(folder, **changes):
    settings = {"size": 384, "crop_size": 224, "image_mean": 0.5, "image_std": 0.5}
    folder.mkdir(parents=True, exist_ok=True)
    for name in ENCODER_FILES:
        (folder / name).write_text(json.dumps(settings | changes))


def test_an_interrupted_download_does_not_count_as_done(snapshot):
    index = "model.safetensors.index.json"
    (snapshot / index).write_text(json.dumps({"weight_map": {"w": "1.safetensors"}}))
    assert hub.cached("a/b", snapshot.name, [index]) is None
    (snapshot / "1.safetensors").touch()
    assert hub.fetch("a/b", snapshot.name, [index]) == snapshot


def test_the_bundled_models_encoder_serves_training_offline(snapshot):
    pinned = load_recipe("bundled").vision.revision
    folder = (
        snapshot.parents[2] / f"models--{DEFAULT_ENCODER.replace('/', '--')}/snapshots/{pinned}"
    )
    write_encoder(folder)
    assert EncoderSpec.find(DEFAULT_ENCODER, 3).revision == pinned


def test_a_gated_model_is_not_called_missing(monkeypatch):
    from huggingface_hub.errors import GatedRepoError

    refusal = GatedRepoError("401", response=Mock(headers={}))
    monkeypatch.setattr("huggingface_hub.snapshot_download", Mock(side_effect=refusal))
    with pytest.raises(parascribe.ParascribeError, match=r"a/b: is gated.*hf auth login"):
        hub.download("a/b", None)


@pytest.mark.parametrize(
    ("changes", "side", "std"),
    [({}, 224, 0.5), ({"do_center_crop": False}, 384, 0.5), ({"do_normalize": False}, 224, 1)],
)
def test_an_encoder_takes_only_the_steps_that_are_switched_on(snapshot, changes, side, std):
    write_encoder(snapshot, **changes)
    spec = EncoderSpec.find("a/b", 3, snapshot.name)
    assert (spec.side, spec.std) == (side, (std,) * 3)


def test_a_process_that_has_used_a_gpu_can_go_on_with_the_cpu(monkeypatch):
    from accelerate import PartialState

    for state in (Distributed("cpu").accelerator.state, PartialState()):
        monkeypatch.setattr(state, "device", torch.device("meta"))
    assert Distributed("cpu").device.type == "cpu"
