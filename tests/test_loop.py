"""A researcher's loop: stop, resume, describe a split, export, move and load."""

import json
import re
import shutil
from pathlib import Path

import pytest
from huggingface_hub import ModelCard
from toys import TINY, as_flags, make_pictures, picture_of

import parascribe
from parascribe import ParascribeError
from parascribe.captioners.folders import find_model, fingerprint
from parascribe.data.formats import Item
from parascribe.data.splits import with_saved_splits, with_splits_of_model
from parascribe.training.loop import Loop
from parascribe.training.recipes import load_recipe, recipe_names
from parascribe.training.run_folder import RunFolder
from parascribe.training.settings import STAGE_ORDER
from parascribe.vision.spec import EncoderSpec

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They take longer than these runs."""
    monkeypatch.setattr("parascribe.training.run_folder.plot_stages", lambda *_: None)


@pytest.fixture
def train(run, features, tmp_path):
    def train(recipe, **settings):
        given = [features / "paragraphs_v1.json", "--features", features / "features"]
        flags = as_flags({k: v for k, v in TINY.items() if k != "patience"} | settings)
        outcome = run("train", *given, "--recipe", recipe, "-o", tmp_path / "run", *flags)
        lines = (tmp_path / "run/log.jsonl").read_text().splitlines()
        return outcome.err, list(map(json.loads, lines))

    return train


def test_every_stage_of_the_built_in_recipes_has_patience():
    for name in set(recipe_names()) - {"bundled", "careful"}:
        for size in ("cpu", "paper"):
            recipe = load_recipe(name, {"size": size})
            assert all(getattr(recipe, stage).patience for stage in STAGE_ORDER), name


@pytest.mark.parametrize(("changes", "kept"), [({}, 2), ({"meg.select": "last"}, 5)])
def test_each_stage_stops_when_validation_stops_improving(
    train, monkeypatch, tmp_path, changes, kept
):
    monkeypatch.setattr(Loop, "step", lambda *_: None)
    monkeypatch.setattr(Loop, "validate", lambda self: {"val_loss": abs(self.position.epoch - 2)})
    said, rows = train("default", epochs=30, **changes)
    assert {row["stage"]: row["epoch"] for row in rows} == {"meg": 5, "length": 5, "writer": 5}
    assert "meg: stopped, as validation has not improved since epoch 2" in said
    parascribe.export(tmp_path / "run", tmp_path / "out")
    assert f"| meg    | 5      | {kept} " in (tmp_path / "out/README.md").read_text()
    assert train("default", epochs=40, **changes)[1] == rows
    again = train("default", epochs=40, **changes, **{"writer.learning_rate": 1e-4})[1]
    assert [row["epoch"] for row in again[len(rows) :]] == [6, 7, 8]


def test_the_log_shows_what_a_resumed_run_changed(train):
    train("paracnn", epochs=1, decay=0.5)
    slower = {"writer.learning_rate": 0.004, "network.dropout": 0}
    said, _ = train("paracnn", **slower)
    assert "writer.learning_rate is now 0.004 (was 0.01)" in said and "no epoch is left" in said
    _, rows = train("paracnn", epochs=3, **slower)
    assert [row["learning_rate"] for row in rows] == [0.01, 0.002, 0.001]
    assert ["changed" in row for row in rows] == [False, True, False]
    assert rows[1]["changed"] == {
        "writer.epochs": [1, 3],
        "writer.learning_rate": [0.01, 0.004],
        "network.dropout": [0.1, 0],
    }


def test_the_splits_of_a_comparison_serve_describe_and_analyze(
    run, pictures, tiny, trained, tmp_path
):
    entry = "pag-noreg:writer.epochs=1,length.epochs=0"
    assert run("compare", pictures, entry, "-o", tmp_path, *as_flags(tiny)).status == 0
    (model,) = (tmp_path / "runs").iterdir()

    def described(*more, data=pictures):
        outcome = run("describe", "--data", data, "--format", "jsonl", *more)
        return [row["image_id"] for row in outcome.rows] or outcome.err

    parts = {s: described("--split", s, "--model", model) for s in ("train", "val", "test")}
    assert [len(part) for part in parts.values()] == [26, 3, 3]
    assert set().union(*parts.values()) == {file.name for file in pictures.glob("*.png")}
    assert re.findall(r"\w+\d\.png", (tmp_path / "comparison.md").read_text()) == parts["test"]
    assert described("--split", "test", "--model", trained, "--splits", tmp_path) == parts["test"]
    assert "using the test split" in run("analyze", "lengths", pictures, "--model", model).err

    other = make_pictures(tmp_path / "other")  # the same names, in another data set
    for file in other.glob("*.txt"):
        file.write_text("Something else.")
    assert "has no val split" in described("--split", "val", "--model", model, data=other)


def test_stored_splits_open_and_bad_ones_are_named(tmp_path):
    items = [Item(name, ("",), split="train") for name in ("a.jpg", "b.jpg", "c.jpg", "new.jpg")]
    found = with_saved_splits(items, FIXTURES / "splits-1.json")
    assert [item.split for item in found] == ["train", "val", "test", "train"]
    with pytest.raises(ParascribeError, match="of another data set"):
        with_saved_splits(items[3:], FIXTURES / "splits-1.json")
    assert with_splits_of_model(items, tmp_path) == items
    with pytest.raises(ParascribeError, match=r"has no splits\.json"):
        with_saved_splits(items, tmp_path)
    (tmp_path / "splits.json").write_text('{"format": 1, "data_sets": {"data": []}}')
    with pytest.raises(ParascribeError, match=r"splits\.json: not a run's"):
        with_saved_splits(items, tmp_path)


def test_a_run_moves_with_its_encoder_and_an_export_without_it(run, pictures, encoder, tmp_path):
    shutil.copytree(encoder, tmp_path / "old/models/eyes")
    settings = TINY | {"vision.encoder": tmp_path / "old/models/eyes"}
    parascribe.train(pictures, tmp_path / "old/runs/a", "paracnn", epochs=1, settings=settings)
    (tmp_path / "old").rename(tmp_path / "new")
    model, photo = tmp_path / "new/runs/a", picture_of("red")
    assert parascribe.load(model).describe(photo).paragraph
    assert parascribe.train(pictures, model, epochs=2).stages["writer"].epoch == 2
    expected = parascribe.load(model).describe(photo).paragraph

    (tmp_path / "new/models/eyes/private.py").touch()
    assert run("export", model, "-o", tmp_path / "out").status == 0
    shutil.rmtree(tmp_path / "new/models")
    with pytest.raises(ParascribeError, match="encoder is no longer there"):
        parascribe.load(model).describe(photo)
    moved = (tmp_path / "out").rename(tmp_path / "elsewhere")
    assert parascribe.load(moved).describe(photo).paragraph == expected
    names = {"README.md", "encoder", "model.json", "vocabulary.json", "weights.safetensors"}
    assert {file.name for file in moved.iterdir()} == names and not [*moved.rglob("*.py")]
    for name in ("README.md", "model.json"):
        assert tmp_path.name not in (moved / name).read_text()


def test_a_smaller_side_is_stored_inherited_and_kept(pictures, tiny, tmp_path):
    def train(name, **given):
        run = parascribe.train(pictures, tmp_path / name, "paracnn", epochs=0, **given)
        return parascribe.load(run.folder).encoder.spec.side

    assert train("a", settings=tiny | {"side": 24}) == train("b", start_from=tmp_path / "a") == 24
    for name, side, message in (
        ("a", 16, "is 24, not"),
        ("a", 0, "is 24, not"),
        ("c", 20, "patch"),
    ):
        with pytest.raises(ParascribeError, match=message):
            train(name, settings=tiny | {"side": side})


def test_the_card_is_in_the_hubs_conventions(run, tmp_path):
    scores = {"CIDEr": 0.315, "intervals": {"CIDEr": [0.3, 0.33]}, "items": 9, "signature": "a|b"}
    (file := tmp_path / "scores.json").write_text(json.dumps(scores))
    flags = "--license", "mit", "--scores", file, "--dataset", "me/birds"
    assert run("export", "careful", "-o", tmp_path / "mine", *flags).status == 0
    data = ModelCard.load(tmp_path / "mine/README.md").data
    assert (data.pipeline_tag, data.library_name, data.license) == (
        "image-to-text",
        "parascribe",
        "mit",
    )
    assert data.base_model == load_recipe("pretrained").vision.encoder
    assert [(r.dataset_type, r.metric_value) for r in data.eval_results] == [("me/birds", 31.5)]
    assert fingerprint(tmp_path / "mine") == fingerprint(find_model("careful"))
    assert "holds other files" in run("export", "careful", "-o", tmp_path / "mine").err
    file.write_text("[]")
    refused = run("export", "careful", "-o", tmp_path / "other", *flags)
    assert "scores.json: " in refused.err and not (tmp_path / "other").exists()


def test_an_interrupted_run_is_not_exported(trained, tmp_path):
    folder = RunFolder(shutil.copytree(trained, tmp_path / "run"))
    folder.write(folder.saved.model_copy(update={"finished": ""}))
    with pytest.raises(ParascribeError, match="has not finished"):
        parascribe.export(folder.path, tmp_path / "out")


def test_a_run_of_an_earlier_release_is_exported(tmp_path):
    parascribe.export(FIXTURES / "stored-v1/run", tmp_path / "out")
    model = parascribe.load(tmp_path / "out", precision="fp32")
    for name, text in json.loads((FIXTURES / "stored-v1/expected.json").read_text()).items():
        assert model.describe(FIXTURES / "stored-v1" / name).paragraph == text


def test_a_hub_name_takes_a_revision(trained, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for name, source in {"writer": trained, "eyes": encoder}.items():
        (repository := tmp_path / f"models--a--{name}/refs/pr").mkdir(parents=True)
        (repository / "1").write_text("1" * 40)
        shutil.copytree(source, tmp_path / f"models--a--{name}/snapshots" / ("1" * 40))
    assert find_model("a/writer@pr/1") == find_model(f"a/writer@{'1' * 40}")
    assert parascribe.load("a/writer@pr/1").describe(picture_of("red")).paragraph
    spec = EncoderSpec.find("a/eyes@pr/1", 3)
    assert (spec.name, spec.revision) == ("a/eyes", "1" * 40)
    with pytest.raises(ParascribeError, match="a/writer --revision v2"):
        find_model("a/writer@v2")
