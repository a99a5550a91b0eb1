"""Networks and encoders from outside the package, by the example in docs/extending.md."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from toys import COLOURS, picture_of

import parascribe
from parascribe import ParascribeError

PAGE = (Path(__file__).parents[1] / "docs/extending.md").read_text("utf-8")
BLOCKS = dict(re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL))


@pytest.fixture
def project(tmp_path, pictures, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(pictures, "photos")
    Path("my_parts.py").write_text(BLOCKS["python"])
    Path("mine.toml").write_text(BLOCKS["toml"])
    yield
    sys.modules.pop("my_parts", None)


def test_the_example_learns_and_is_imported_only_when_the_user_names_it(project, run, monkeypatch):
    for line in BLOCKS["sh"].splitlines():
        sys.modules.pop("my_parts", None)  # as in a new process
        outcome = run(*shlex.split(line)[1:])
        assert outcome.status == 0, outcome.err
    assert "--plugin my_parts" in Path("my-model/README.md").read_text()
    model = parascribe.load("my-model")
    for colour in COLOURS:
        assert model.describe(picture_of(colour, 99)).paragraph.startswith(
            f"The picture is {colour}."
        )
    tuned = parascribe.train("photos", "tuned", start_from="my-model", epochs=0)
    assert tuned.recipe.network == model.captioner.settings.network

    del sys.modules["my_parts"]
    monkeypatch.syspath_prepend(Path.cwd())  # it could be imported
    for command in (
        "describe --data photos --model my-model",
        "index photos -o index --model my-model",
        "train photos -o run",
        "train photos -o new --from my-model",
    ):
        refused = run(*command.split())
        assert refused.status == 1 and "--plugin my_parts" in refused.err, command
        assert "my_parts" not in sys.modules

    stored = json.loads(Path("my-model/model.json").read_text())
    stored["network"]["kind"] = "pathlib:Path"  # imported already, but no network
    Path("my-model/model.json").write_text(json.dumps(stored))
    with pytest.raises(ParascribeError, match="pathlib:Path: not a subclass"):
        parascribe.load("my-model")

    Path("my_parts.py").write_text(BLOCKS["python"].replace("side = 32", 'side, version = 32, "2"'))
    monkeypatch.setenv("PARASCRIBE_PLUGINS", "my_parts")
    assert "its version changed" in run("describe", "--data", "photos", "--model", "run").err
    assert "holds a different run" in run("train", "photos", "-o", "run").err


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("gru", "kind must be pag, paracnn, pretrained, or an import path"),
        ("absent_module:Net", "absent_module:Net: cannot be imported"),
        ("my_parts:Thumbnails", "not a subclass of parascribe.models.interface.ParagraphModel"),
        ("my_parts:ParagraphModel", "does not define forward, next_sentence, start, step"),
    ],
)
def test_a_wrong_kind_is_refused_before_any_work(project, kind, message):
    with pytest.raises(ParascribeError, match=message):
        parascribe.train("absent", "run", "custom", settings={"network.kind": kind})
