import json

import pytest
from toys import EXAMPLES

import parascribe
from parascribe.decoding.options import DecodingOptions
from parascribe.teacher import whole_sentences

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
