import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import (
    COLOURS,
    TINY,
    as_flags,
    make_features,
    make_pictures,
    paragraph_about,
    picture_of,
    same_weights,
    weights,
)

import parascribe
from parascribe import ParascribeError, UsageError
from parascribe.captioners.storage import load_captioner, read_tensors
from parascribe.core.distributed import Distributed
from parascribe.models.batch import Regions
from parascribe.training.corpus import Corpus
from parascribe.training.loop import Loop
from parascribe.training.recipes import load_recipe, recipe_names
from parascribe.vision.encoders import PictureEncoder, SentenceEncoder
from parascribe.vision.spec import EncoderSpec


@pytest.fixture
def train(features, tmp_path):
    def train(name, recipe="pag-meg", epochs=2, **settings):
        data = features / "paragraphs_v1.json"
        return parascribe.train(
            data,
            tmp_path / name,
            recipe,
            features=features / "features",
            epochs=epochs,
            settings=TINY | settings,
        )

    return train


def test_the_paragraph_follows_the_picture(trained):
    model = parascribe.load(trained)
    for colour in COLOURS:
        assert model.describe(picture_of(colour, 99)).paragraph.startswith(
            f"The picture is {colour}."
        )
    stages = {
        json.loads(line)["stage"] for line in (trained / "log.jsonl").read_text().splitlines()
    }
    assert {"meg", "length", "writer"} <= stages and (trained / "curves.png").stat().st_size > 1000


def test_the_decoder_needs_both_its_code_and_its_picture(trained, pictures, tiny):
    captioner = load_captioner(trained)
    corpus = Corpus(load_recipe("default", {**tiny, "data.path": pictures}), Distributed("cpu"))
    batch = corpus.batch(corpus.train, 0, torch.device("cpu"))
    regions, text = batch.regions, batch.text
    others = Regions(regions.values.roll(11, 0), regions.mask)

    def loss(output):
        return output.nll(text.targets, torch.ones(len(text.targets)))

    codes = captioner.meg.encode(regions, text)
    assert loss(captioner.meg.decoder(regions, codes.roll(1, 0), text)) > 2 * loss(
        captioner.meg(regions, text)
    )
    assert loss(captioner.meg.decoder(others, codes, text)) > loss(captioner.meg(regions, text))
    assert loss(captioner.network(others, text)) > 2 * loss(captioner.network(regions, text))


@pytest.mark.parametrize(
    "recipe", [name for name in recipe_names() if name.startswith(("pag", "paracnn"))]
)
def test_every_recipe_trains_and_describes(train, features, recipe):
    run = train("run", recipe, epochs=1)
    model, file = parascribe.load(run.folder), features / "features/39.npy"
    before = model.describe(file, sentences=8)
    with torch.no_grad():  # the special tokens are now by far the likeliest, yet are not written
        getattr(model.captioner.network, "decoder", model.captioner.network).output.bias[
            [0, 1, 3]
        ] += 9
    assert len(before.sentences) == 8 and model.describe(file, sentences=8) == before
    assert load_recipe(recipe, {"size": "paper"}).network.width == 512


def test_meg_and_a_frozen_decoder_never_change(train):
    run = train("fd", "pag-meg-fd-scst", select="last")
    final = weights(run.folder)
    meg, writer = (
        read_tensors(run.folder / f"checkpoints/{s}.safetensors")[0] for s in ("meg", "writer")
    )
    assert same_weights({k.replace("best/", "meg."): v for k, v in meg.items()}, final, "meg.")
    assert same_weights(
        {k.replace("best/", "network."): v for k, v in meg.items()}, final, "network.decoder."
    )
    assert not same_weights(
        {k.replace("best/", "network."): v for k, v in writer.items()}, final, "network.code"
    )
    free = weights(train("free").folder)
    assert same_weights(final, free, "meg.") and not same_weights(final, free, "network.decoder.")


def test_the_test_split_plays_no_part(train, features, tmp_path):
    shutil.copytree(features, copy := tmp_path / "copy")
    rows = json.loads((copy / "paragraphs_v1.json").read_text())
    (copy / "paragraphs_v1.json").write_text(json.dumps(rows[:-6]))
    for path in [copy / "test_split.json", *(copy / f"features/{n}.npy" for n in range(34, 40))]:
        path.unlink()
    parascribe.train(
        copy / "paragraphs_v1.json",
        tmp_path / "b",
        "pag-meg-scst",
        features=copy / "features",
        epochs=2,
        settings=TINY,
    )
    assert same_weights(weights(train("a", "pag-meg-scst").folder), weights(tmp_path / "b"))


@pytest.mark.parametrize(
    ("recipe", "precision"), [("pag-meg-scst", "fp32"), ("paracnn-twin", "bf16")]
)
def test_stopping_every_few_steps_changes_nothing(train, monkeypatch, tmp_path, recipe, precision):
    whole, step, steps = train("whole", recipe, precision=precision), Loop.step, iter(range(1, 999))

    def stopping(self, examples):
        step(self, examples)
        if next(steps) % 6 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(Loop, "step", stopping)
    while not (tmp_path / "stopped/model.json").exists():
        try:
            train("stopped", recipe, precision=precision, checkpoint_seconds=0)
        except KeyboardInterrupt:
            continue
    assert same_weights(weights(whole.folder), weights(tmp_path / "stopped"))


def test_a_killed_command_resumes(train, features, tmp_path):
    command = [sys.executable, "-m", "parascribe", "train", features / "paragraphs_v1.json"]
    command += ["--features", features / "features", "--recipe", "pag-meg", "--epochs", "6"]
    command += ["--output", tmp_path / "killed", *as_flags({**TINY, "checkpoint_seconds": 0})]
    process = subprocess.Popen(command)
    while (
        process.poll() is None and not (tmp_path / "killed/checkpoints/length.safetensors").exists()
    ):
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    subprocess.run(command, check=True)
    assert same_weights(weights(train("whole", epochs=6).folder), weights(tmp_path / "killed"))


def test_settings_given_on_resume_win_and_the_rest_are_remembered(train, features, tmp_path):
    train("run", epochs=1, **{"writer.alpha": 0.7})
    resumed = parascribe.train(features / "paragraphs_v1.json", tmp_path / "run", epochs=3)
    assert resumed.recipe.writer.alpha == 0.7 and resumed.stages["writer"].epoch == 3
    assert same_weights(
        weights(resumed.folder), weights(train("fresh", epochs=3, **{"writer.alpha": 0.7}).folder)
    )
    slower = train(
        "run",
        epochs=3,
        **{"writer.epochs": 4, "writer.learning_rate": 1e-30, "writer.select": "last"},
    )
    before, after = (
        read_tensors(tmp_path / f"{n}/checkpoints/writer.safetensors")[0] for n in ("fresh", "run")
    )
    assert slower.stages["writer"].epoch == 4 and same_weights(before, after, "now/network.code")


def test_another_run_or_other_files_are_never_overwritten(train, tmp_path):
    before = weights(train("run").folder)
    for change in [{"recipe": "paracnn"}, {"network.width": 16}, {"seed": 1}, {"resplit": True}]:
        with pytest.raises(ParascribeError, match="holds a different run"):
            train("run", **change)
    assert same_weights(before, weights(tmp_path / "run"))
    with pytest.raises(ParascribeError, match="holds other files"):
        train(".")


@pytest.mark.parametrize("criterion", ["loss", "Bleu_4", "METEOR"])
def test_keeps_the_best_epoch(train, criterion):
    def settings(select):
        return {"writer.select": select, "writer.learning_rate": 0.1}

    position = train("run", "pag-noreg", 6, **settings(criterion)).stages["writer"]
    values = [
        row[f"val_{criterion}"] * (-1 if criterion == "loss" else 1) for row in position.history
    ]
    assert position.best_epoch == np.argmax(values) + 1
    short = train("short", "pag-noreg", position.best_epoch, **settings("last"))
    assert same_weights(weights(short.folder), weights(short.folder.parent / "run"), "network.")


def test_glove_sets_the_words_and_stays_frozen_in_meg(train, tmp_path):
    (glove := tmp_path / "glove.txt").write_text(
        "the 1 2 3\npicture 4 5 6\nis 7 8 9\nzebra 0 0 0\n"
    )
    captioner = load_captioner(train("run", glove=glove).folder)
    assert sorted(captioner.tokenizer.tokens[4:]) == ["is", "picture", "the"]
    assert captioner.meg.decoder.embedding.weight[captioner.tokenizer.ids["picture"]].tolist() == [
        4,
        5,
        6,
    ]


def test_unusable_entries_are_counted_and_named(run, tiny, tmp_path):
    folder = make_pictures(tmp_path / "data", each=2)
    (folder / "red0.png").unlink()
    (folder / "blue0.txt").write_text(" \n")
    (folder / "green0.png").write_bytes(b"junk")
    outcome = run("train", folder, "--output", tmp_path / "run", "--epochs", 1, *as_flags(tiny))
    assert (
        "1 missing pictures: red0" in outcome.err
        and "1 empty or missing texts: blue0.png" in outcome.err
    )
    assert "green0.png: not a picture" in outcome.err
    assert outcome.status == 1 and (tmp_path / "run/model.json").exists()


def test_cases_with_several_pictures(run, pictures, tiny, tmp_path):
    cases = [
        {
            "id": f"{colour}{n}",
            "report": paragraph_about(colour),
            "image_path": [f"{colour}{k}.png" for k in range(n, 2 * n + 1)],
        }
        for colour in COLOURS
        for n in range(3)
    ]
    (data := tmp_path / "annotation.json").write_text(
        json.dumps({"train": cases[:-2], "test": cases[-2:]})
    )
    parascribe.train(data, tmp_path / "run", images=pictures, epochs=1, settings=tiny)
    outcome = run(
        "describe",
        "--data",
        data,
        "--images",
        pictures,
        "--split",
        "test",
        "--model",
        tmp_path / "run",
        "--format",
        "jsonl",
    )
    assert [row["image_id"] for row in outcome.rows] == ["yellow1", "yellow2"]


def test_learns_from_text_alone_what_each_picture_shows(tiny, tmp_path, monkeypatch):
    """The toy towers share no space, so a sentence here gets the vector of its colour's picture."""
    encoder = PictureEncoder(EncoderSpec.find(tiny["vision.encoder"], 3), "fp32")
    looks = {c: encoder.encode([picture_of(c).resize((32, 32))])[0, 0] for c in COLOURS}
    monkeypatch.setenv("PARASCRIBE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(
        SentenceEncoder, "encode", lambda _, texts: [looks[t[15:-1]] for t in texts]
    )
    (texts := tmp_path / "texts.txt").write_text(
        "".join(f"The picture is {c}.\n" for c in [*COLOURS] * 6)
    )
    photos = make_pictures(tmp_path / "photos", each=2)  # their own text names no colour
    for file in photos.glob("*.txt"):
        file.write_text("Snapshot.")
    extra = {"photos": {"path": str(photos), "style": "caption", "trusted": False}}
    settings = tiny | {
        "extra": extra,
        "min_steps": 25,
        "noise": 0,
        "stages": ["writer"],
        "copy_decoder": False,
    }
    run = parascribe.train(texts, tmp_path / "run", epochs=6, settings=settings | {"alpha": 1})
    model = parascribe.load(run.folder)
    assert (
        "snapshot" in model.captioner.tokenizer.ids and model.captioner.settings.usual_length == 4
    )
    for colour in COLOURS:
        assert model.describe(picture_of(colour, 99)).paragraph == f"The picture is {colour}."


def test_a_finished_run_is_not_fitted_or_written_again(train, tmp_path):
    file = train("run").folder / "weights.safetensors"
    first = file.stat().st_ino, file.stat().st_mtime_ns
    train("run")
    assert (file.stat().st_ino, file.stat().st_mtime_ns) == first
    file.unlink()
    assert weights(train("run").folder)
    assert load_captioner(train("run", no_echo=True).folder).settings.decoding.no_echo


def test_glove_goes_with_a_verifier(pictures, tiny, verifying, tmp_path):
    words = ["the", "picture", "is", *COLOURS, "fills", "barn"]
    (glove := tmp_path / "glove.txt").write_text("".join(f"{w} 1 2 {len(w)}\n" for w in words))
    settings = tiny | verifying | {"glove": glove, "min_steps": 0}
    captioner = load_captioner(
        parascribe.train(pictures, tmp_path / "run", epochs=1, settings=settings).folder
    )
    assert captioner.meg.decoder.embedding.weight[captioner.tokenizer.ids["red"]].tolist() == [
        1,
        2,
        3,
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="finds mapped files through /proc")
def test_a_checkpoint_that_was_read_is_not_left_mapped(train):
    file = train("run", "paracnn", epochs=1).folder / "checkpoints/writer.safetensors"
    tensors = read_tensors(file)[0]  # Windows cannot replace a mapped file
    assert tensors and str(file) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network.depth": 3}, "network.depth: no such setting"),
        ({"data.compose": True}, "compose is gone; draft the texts with"),
        ({"epochs": -1}, "epochs: "),
        ({"writer.alpha": 0.5}, "need the meg stage"),
    ],
)
def test_wrong_settings_are_named(changes, message):
    with pytest.raises(UsageError, match=message):
        load_recipe("paracnn", changes)


def test_a_recipe_file_builds_on_another_and_wins_over_its_paper_size(tmp_path):
    (tmp_path / "mine.toml").write_text('extends = "pag-meg"\nsize = "paper"\nnetwork.width = 40\n')
    recipe = load_recipe(tmp_path / "mine.toml")
    assert (recipe.network.width, recipe.network.embedding, recipe.writer.alpha) == (40, 300, 0.5)


def test_compare_shares_stages_groups_seeds_and_skips_what_is_done(run, features, tmp_path):
    command = [
        "compare",
        features / "paragraphs_v1.json",
        "pag-meg",
        "pag-meg:seed=1",
        "pag-meg-scst",
        "paracnn:kernel=3",
    ]
    command += [
        "--features",
        features / "features",
        "--output",
        tmp_path,
        "--epochs",
        2,
        *as_flags(TINY),
    ]
    first, again = run(*command), run(*command)
    assert (
        first.status == 0
        and first.err.count("meg epoch 1/2") == first.err.count("length epoch 1/2") == 2
    )
    assert again.out == first.out and "epoch" not in again.err
    rows = [[cell.strip() for cell in line.split("|")[1:3]] for line in first.out.splitlines()[2:6]]
    assert rows == [
        ["pag-meg", "2"],
        ["pag-meg-scst", "1"],
        ["paracnn:kernel=3", "1"],
        ["constant paragraph", ""],
    ]
    assert "6 test pictures" in (tmp_path / "comparison.md").read_text()


def test_fine_tuning_keeps_what_the_parent_knew_and_adds_words(trained, tiny, tmp_path):
    (data := tmp_path / "data").mkdir()
    for number, colour in enumerate([*COLOURS] * 2):
        picture_of(colour, number).save(data / f"{number}.png")
        (data / f"{number}.txt").write_text(f"Sample is {colour}ish.")
    settings = {
        name: value for name, value in tiny.items() if not name.startswith(("network", "vision"))
    }
    parent = load_captioner(trained)
    start = load_captioner(
        parascribe.train(
            data, tmp_path / "run", epochs=0, start_from=trained, settings=settings
        ).folder
    )
    assert start.tokenizer.tokens[: len(parent.tokenizer)] == parent.tokenizer.tokens
    assert torch.equal(
        start.network.decoder.output.weight[: len(parent.tokenizer)],
        parent.network.decoder.output.weight,
    )
    parascribe.train(data, tmp_path / "run", epochs=6, settings={"min_steps": 10})
    assert (
        parascribe.load(tmp_path / "run").describe(picture_of("red", 99)).paragraph
        == "Sample is redish."
    )


@pytest.mark.parametrize(("recipe", "width"), [("pag-meg-scst", 2048), ("paracnn-full", 4096)])
def test_the_papers_can_be_rerun_at_their_size(run, tmp_path, recipe, width):
    data = make_features(tmp_path / "stanford", width, count=16)
    (glove := tmp_path / "glove.txt").write_text(
        "".join(
            f"{word}{' 0.1' * 299} {n}\n"
            for n, word in enumerate(["the", "picture", "is", "red", "a"])
        )
    )
    given = [data / "paragraphs_v1.json", "--features", data / "features"]
    flags = [
        "--size",
        "paper",
        "--epochs",
        1,
        "--set",
        "decoding.max_sentence_tokens=6",
        *["--set", f"text.glove={glove}"] * (width == 2048),
    ]
    assert (
        "6 test pictures"
        in run("compare", given[0], recipe, *given[1:], *flags, "-o", tmp_path / "out").out
    )
    model = tmp_path / "out/runs" / recipe
    assert load_captioner(model).settings.network.width == 512
    for name in ["lengths", "retrieval"] + ["reconstruct"] * (width == 2048):
        assert run("analyze", name, *given, "--model", model).status == 0
