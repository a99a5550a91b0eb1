"""The pretrained decoder, on a tiny random SmolVLM."""

import json
import shutil

import numpy as np
import pytest
import torch
from toys import COLOURS, paragraph_about, weights

import parascribe
from parascribe.captioners.storage import load_captioner
from parascribe.data.pictures import load_picture
from parascribe.data.subwords import Subwords
from parascribe.data.tokenizer import BOS, EOS
from parascribe.data.verdicts import read_drafts
from parascribe.models.batch import Regions, TextBatch
from parascribe.models.llama import Forecast
from parascribe.models.pretrained import AROUND, END, PROMPT, PretrainedDecoder
from parascribe.models.quantized import ConstantLinear
from parascribe.training.corrections import edits, marked
from parascribe.training.loop import Loop
from parascribe.verification.edits import forms
from parascribe.verification.token_verifier import Verdict
from parascribe.vision.encoders import PictureEncoder
from parascribe.vision.spec import EncoderSpec

SPECIAL = [
    "<|endoftext|>",
    "<|im_start|>",
    "<|im_end|>",
    "<x>",
    "<image>",
    "<global-img>",
    AROUND,
    END,
]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    import transformers as hf
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    folder = tmp_path_factory.mktemp("smolvlm")
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    texts = [f" {paragraph_about(colour, n)} {PROMPT}" for colour in COLOURS for n in range(4)]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        texts,
        trainers.BpeTrainer(special_tokens=SPECIAL, initial_alphabet=alphabet, show_progress=False),
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    layers = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4}
    text = {"num_hidden_layers": 4, "num_key_value_heads": 2, "initializer_range": 0.15}
    config = hf.Idefics3Config(
        text_config={
            "model_type": "llama",
            "vocab_size": tokenizer.get_vocab_size(),
            **layers,
            **text,
        },
        vision_config={"num_hidden_layers": 2, "image_size": 32, "patch_size": 8, **layers},
        image_token_id=SPECIAL.index("<image>"),
        pad_token_id=0,
        scale_factor=2,
    )
    torch.manual_seed(0)
    network = hf.Idefics3ForConditionalGeneration(config)
    torch.nn.init.normal_(network.model.connector.modality_projection.proj.weight, std=0.05)
    network.save_pretrained(folder)
    settings = {
        "image_mean": [0.5] * 3,
        "image_std": [0.5] * 3,
        "max_image_size": {"longest_edge": 32},
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


@pytest.fixture(scope="module")
def settings(base):
    return {
        "vision.encoder": str(base),
        "vision.revision": "",
        "vision.side": 0,
        "writer.learning_rate": 0.01,
    }


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, pictures, settings):
    folder = tmp_path_factory.mktemp("tuned")
    more = {"decay": 0.9, "patience": 0}
    parascribe.train(pictures, folder, "pretrained", epochs=12, settings=settings | more)
    return folder


@pytest.fixture
def decoder(base):
    torch.manual_seed(0)
    network = PretrainedDecoder(Subwords(base), rank=4)
    network.precision = "fp32"
    return network.eval()


def test_the_tower_and_language_model_match_transformers(base, decoder, pictures):
    from transformers import AutoModelForImageTextToText

    picture, tokenizer = load_picture(next(pictures.glob("*.png")), 32), decoder.tokenizer
    regions = PictureEncoder(EncoderSpec.find(str(base), 0), "fp32", "cpu").encode([picture])
    answer = tokenizer.encode("The picture is red")
    ours = decoder(Regions.stack(list(regions)), TextBatch.of([[[*answer, EOS]]]))
    parts = ["<|im_start|>", "User:", AROUND, "<global-img>", *["<image>"] * 4, AROUND, PROMPT, END]
    ids = torch.tensor([[*tokenizer.template(*parts, "\nAssistant", ":"), *answer]])
    pixels = torch.from_numpy(np.asarray(picture) / 127.5 - 1).float().permute(2, 0, 1)
    theirs = AutoModelForImageTextToText.from_pretrained(base)(ids, pixel_values=pixels[None, None])
    expected = theirs.logits[0, -len(answer) - 1 :].log_softmax(-1)
    torch.testing.assert_close(
        decoder.base.output(ours.features).log_softmax(-1), expected, atol=5e-3, rtol=0
    )


def test_stepping_agrees_with_teacher_forcing_and_reads_nothing_twice(decoder):
    for name, weight in decoder.lora.named_parameters():
        torch.nn.init.normal_(weight, std=0.1 * name.endswith("1.weight") or 0.2)
    regions = Regions.stack([np.random.default_rng(0).normal(size=(8, 64))])  # two pictures
    sentences = decoder.tokenizer.encode_paragraph("The picture is red. A barn fills it.")
    expected = decoder(regions, TextBatch.of([sentences])).logits
    with torch.no_grad():
        paragraph, previous, stepped = decoder.start(regions), None, []
        for sentence in sentences:
            paragraph, state = decoder.next_sentence(paragraph, previous)
            for token in [BOS, *sentence[:-1]]:
                logits, state = decoder.step(state, torch.tensor([token]))
                stepped.append(logits[0])
            previous = TextBatch.of([[sentence]])
    torch.testing.assert_close(torch.stack(stepped), expected, atol=1e-4, rtol=0)
    assert len(state["nodes"][0].tree.states) == sum(map(len, sentences))


def test_integer_products_are_close_forwards_and_backwards():
    torch.manual_seed(0)
    weight, x, gradient = torch.randn(192, 128), torch.randn(19, 128), torch.randn(19, 192)
    x[:, 5] *= 30  # as a language model's few large channels are
    layer = ConstantLinear(weight.clone, torch.float32, quantize=True)
    (y := layer(x.requires_grad_())).backward(gradient)
    for ours, exact in ((y, x @ weight.T), (x.grad, gradient @ weight)):
        assert (ours - exact).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize(
    "sentence", ['A sign reads "St. Ives".', "It is 2.5 cm wide.", "Is it <image>?", "Ça y est."]
)
def test_subwords_give_a_sentence_back(base, sentence):
    tokenizer = Subwords(base)
    ids = tokenizer.encode(sentence)
    assert tokenizer.decode([*ids, EOS]) == sentence and not tokenizer.special & set(ids)


def test_a_correction_unlearns_the_token_where_the_draft_went_wrong(base):
    tokenizer = Subwords(base)
    draft = marked("The picture is [blue]. A [lake] fills it.", tokenizer)
    wrong = [token for token, is_false in zip(*draft, strict=True) if is_false]
    assert tokenizer.decode(wrong) == "Blue lake."
    corrected = marked("The picture is red.", tokenizer).tokens
    assert set(edits(draft, corrected)) >= {(3, None), (3, wrong[0])}
    restyled = marked("The picture is blue.", tokenizer)
    assert list(edits(restyled, corrected)) == [(3, None)]


def shorter_forms(base, sentence, opens, could_stop=True):
    """The riskiest words are the last."""
    tokenizer = Subwords(base)
    tokens = (*tokenizer.encode(sentence), EOS)
    forecast = Forecast({EOS: -1.0} if could_stop else {}, 0.0)
    verdict = Verdict([place - 99.0 for place in range(len(tokens))], [forecast] * len(tokens))
    kept = forms(tokenizer, tokens, verdict, opens)
    return [tokenizer.decode([tokens[place] for place in places]) for places in kept]


@pytest.mark.parametrize(
    ("sentence", "shorter"),
    [
        ("A light shines on a dark blue door.", ["A light shines on a door."]),
        ("Three zebras eat.", ["Zebras eat."]),
        ("A bus is parked on a snowy road.", ["A bus is parked on a road.", "A bus on a road."]),
        ("A woman in a dress stands in a park.", []),
        ("A cup stands on a table and a cat sleeps.", []),
        ("One has a long neck and a brown coat.", []),
        ("A crowd of people in red holds up flags.", []),
        ("The wall is made of stone.", []),
        ("A man wears a red shirt under a blue sky.", []),
        ('A sign reads "Two red doors".', []),
    ],
)
def test_only_a_detail_is_left_out(base, sentence, shorter):
    assert shorter_forms(base, sentence, True, could_stop=False) == [sentence, *shorter]


def test_a_later_sentence_keeps_its_verb_and_is_cut_only_where_it_is_whole(base):
    sentence = 'Shops line the road, and a sign reads "OPEN".'
    assert shorter_forms(base, sentence, False) == [sentence, "Shops line the road."]
    assert shorter_forms(base, "A cup stands on a table.", False) == ["A cup stands on a table."]


def test_unpaired_brackets_are_refused(tmp_path):
    (table := tmp_path / "drafts.csv").write_text("image,text,draft\na.png,A cup.,A [red cup.\n")
    with pytest.raises(parascribe.ParascribeError, match=r"drafts\.csv.*brackets"):
        read_drafts(table)


def test_learns_a_domain_and_ends_its_own_paragraphs(tuned, pictures):
    model, photos = parascribe.load(tuned), [next(pictures.glob(f"{c}*.png")) for c in COLOURS]
    together = list(model.describe_many(photos))
    for colour, description in zip(COLOURS, together, strict=True):
        assert colour in description.paragraph and len(description.sentences) <= 3
    assert together == [model.describe(photo) for photo in photos]
    assert sum(file.stat().st_size for file in tuned.glob("*.*") if file.suffix != ".png") < 200_000


@pytest.mark.parametrize("method", ["greedy", "sample", "beam"])
def test_obeys_the_decoding_options(tuned, pictures, method):
    model, photo = parascribe.load(tuned), next(pictures.glob("red*.png"))
    described = model.describe(photo, method=method, sentences=4, forbid=["red"], opening="A lake")
    assert (
        described.paragraph.startswith("A lake") and " red " not in f"{described.paragraph[:-1]} "
    )
    assert len({sentence.text for sentence in described.sentences}) == 4


def test_a_stopped_run_resumes_to_the_same_weights(tmp_path, pictures, tuned, monkeypatch):
    def train(name):
        chosen = {"checkpoint_seconds": 0}
        return parascribe.train(
            pictures, tmp_path / name, start_from=tuned, epochs=1, settings=chosen
        )

    whole, step = train("whole"), Loop.step
    assert whole.recipe.name == "pretrained"

    def stopping(self, examples):
        if self.position.step == 3:
            raise KeyboardInterrupt
        step(self, examples)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Loop, "step", stopping)
        train("stopped")
    ours, theirs, parent = (
        (folder / "weights.safetensors").read_bytes()
        for folder in (train("stopped").folder, whole.folder, tuned)
    )
    assert ours == theirs != parent


def test_it_learns_to_predict_megs_codes_and_is_exported_without_meg(tmp_path, pictures, tuned):
    chosen = {"network.dropout": 0, "meg.batch_size": 8, "writer.learning_rate": 0.003}
    run = parascribe.train(
        pictures, tmp_path / "run", "pretrained-meg", start_from=tuned, epochs=2, settings=chosen
    )
    meg, writer = (run.stages[name].history for name in ("meg", "writer"))
    assert meg[1]["val_loss"] < meg[0]["val_loss"]
    assert writer[1]["code_distance"] < 0.7 * writer[0]["code_distance"]
    assert weights(run.folder).keys() == weights(tuned).keys()
    photo = next(pictures.glob("red*.png"))
    expected = parascribe.load(run.folder).describe(photo).paragraph
    moved = parascribe.export(run.folder, tmp_path / "out").rename(tmp_path / "moved")
    model = parascribe.load(moved)
    assert model.describe(photo).paragraph == expected
    assert model.captioner.tokenizer.folder == moved / "encoder"


def test_the_careful_recipe_learns_which_words_are_false(tmp_path, pictures, tuned):
    shutil.copytree(pictures, tmp_path / "photos", ignore=shutil.ignore_patterns("*.txt"))
    rows = [
        f"photos/{file.name},{text},{text} A [{thing}] fills it."
        for file in sorted(pictures.glob("*.png"))
        for colour in COLOURS
        for text, thing in [(f"The picture is {colour}.", "lake" if colour == "red" else "barn")]
        if file.name.startswith(colour)
    ]
    (table := tmp_path / "corrections.csv").write_text("\n".join(["image,text,draft", *rows]))
    chosen = {
        "stages": ["verifier", "writer", "scst"],
        "verifier.epochs": 10,
        "verifier.decay": 1,
        "scst.batch_size": 12,
        "scst.samples": 2,
        "val_share": 0.25,
    }
    run = parascribe.train(table, tmp_path / "run", "careful", start_from=tuned, settings=chosen)
    assert list(run.stages) == ["verifier", "writer", "scst"]
    losses = [row["val_loss"] for row in run.stages["verifier"].history]
    assert losses[-1] < losses[0] / 2 and run.stages["writer"].history[0]["unlikelihood"] > 0
    assert load_captioner(run.folder).token_verifier.calibration.tolist() != [-1, 0]
    described = parascribe.load(run.folder).describe(
        next(pictures.glob("red*.png")), cautious=False
    )
    assert "red" in described.alt_text and described.sentences[0].confidence > 0.5
