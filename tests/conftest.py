"""Tiny encoders, data sets and models, built once for the whole test run."""

import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings
from toys import COLOURS, THINGS, TINY, make_encoder, make_features, make_pictures

import parascribe
from parascribe.cli import main

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=150, database=None
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["PARASCRIBE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("PARASCRIBE_TEST_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("needs the Stanford and Flickr8k data; set PARASCRIBE_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    return make_encoder(tmp_path_factory.mktemp("encoder"), COLOURS)


@pytest.fixture(scope="session")
def pictures(tmp_path_factory):
    return make_pictures(tmp_path_factory.mktemp("pictures"))


@pytest.fixture(scope="session")
def features(tmp_path_factory):
    return make_features(tmp_path_factory.mktemp("features"))


@pytest.fixture(scope="session")
def tiny(encoder):
    return {**TINY, "vision.encoder": str(encoder)}


@pytest.fixture(scope="session")
def trained(tmp_path_factory, pictures, tiny):
    """A PaG-MEG model that has learnt to name each toy picture's colour."""
    folder = tmp_path_factory.mktemp("trained")
    parascribe.train(
        pictures, folder, epochs=8, settings={**tiny, "min_steps": 15, "meg.epochs": 16}
    )
    return folder


@pytest.fixture(scope="session")
def verifying(pictures, tmp_path_factory):
    """The settings of a grounded model with a verifier, verdicts and codes for search."""
    rows = [
        f"{file.name},{text},{true and file.name.startswith(colour)}\n"
        for file in sorted(pictures.glob("*.png"))
        for colour, thing in THINGS.items()
        for text, true in {
            f"The picture is {colour}.": True,
            f"A {thing} fills it from edge to edge.": True,
            f"A {thing} picture is {colour}.": False,
            f"The picture fills {thing}.": False,
        }.items()
    ]
    verdicts = tmp_path_factory.mktemp("verdicts") / "verdicts.csv"
    verdicts.write_text("image,text,verdict\n" + "".join(rows))
    return {
        "stages": ["meg", "length", "writer", "verifier"],
        "min_steps": 12,
        "val_share": 0.25,
        "network.grounded": True,
        "match": 0.1,
        "verifier.strangers": ["noise"],
        "verifier.verdicts": str(verdicts),
    }


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def run(capsys):
    """Run the command in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Outcome(stopped.value.code, *capsys.readouterr())

    yield run
    log = logging.getLogger("parascribe")
    log.handlers, log.propagate = [], True
