"""Models and runs that release 0.2.0 wrote, with every part whose name or layout has changed."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from toys import weights

import parascribe
from parascribe.captioners.storage import write_tensors

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture
def expected(tmp_path, monkeypatch):
    """What 0.2.0 wrote with each model, once it had finished the runs that were stopped."""
    shutil.copytree(FIXTURES / "stored-v1/encoder", tmp_path / "encoder")
    with tarfile.open(FIXTURES / "stored-v2-runs.tar.xz") as archive:
        for entry in archive:
            (tmp_path / entry.name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / entry.name).write_bytes(archive.extractfile(entry).read())
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def assert_says(folder, paragraphs, tolerance=0.002):
    photos = sorted(Path("photos").glob("*.png"))
    results = parascribe.load(folder, precision="fp32").describe_many(photos)
    for result, sentences in zip(results, paragraphs, strict=True):
        texts, confidences = zip(*sentences, strict=True)
        assert tuple(s.text for s in result.sentences) == texts
        assert [s.confidence for s in result.sentences] == pytest.approx(confidences, abs=tolerance)


def test_a_grounded_model_with_a_verifier_and_verdicts_says_what_it_said(expected):
    assert_says("verified", expected["verified"])


def test_its_run_goes_on_in_every_stage(expected):
    before = Path("verified/log.jsonl").read_text().splitlines()
    run = parascribe.train("photos", "verified", settings={"verifier.epochs": 5})
    assert Path("verified/log.jsonl").read_text().splitlines()[:-1] == before
    assert run.stages["verifier"].epoch == 5
    opening = parascribe.load("verified").describe("photos/blue0.png").sentences[0]
    assert opening.text == expected["verified"][0][0][0]


@pytest.mark.parametrize("name", ["stopped", "stopped-twin"])
def test_a_stopped_run_ends_as_it_would_have(expected, name):
    ours = parascribe.train("photos", name).stages["writer"].history[-1]
    theirs = expected[f"{name} log"] | {key: ours[key] for key in ("seconds", "learning_rate")}
    assert ours == pytest.approx(theirs, rel=0.01, abs=1e-3)  # the critic has gained a bias
    if name == "stopped":  # the twins have learnt too little for their words to be clear-cut
        assert_says(name, expected[name])


def test_a_version_1_model_with_a_verifier_still_writes(expected):
    """It had no statistics of discourse."""
    file = Path("verified/model.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 1}))
    old = {name: value for name, value in weights(file.parent).items() if "habits" not in name}
    write_tensors(file.with_name("weights.safetensors"), old, {})
    opening = parascribe.load("verified").describe("photos/blue0.png").sentences[0]
    assert opening.text == expected["verified"][0][0][0]
