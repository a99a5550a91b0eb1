import json
import logging
import subprocess
import sys

import pytest
from toys import COLOURS, paragraph_about

import parascribe

TEXTS = {n: f"{paragraph_about(list(COLOURS)[n % 4], n // 4)} It is number {n}." for n in range(40)}


@pytest.fixture
def files(tmp_path):
    def write(name, rows):
        (tmp_path / name).write_text(
            json.dumps([{"image_id": i, "caption": text} for i, text in rows])
        )
        return tmp_path / name

    write.references = write("references.json", TEXTS.items())
    return write


def test_ids_match_in_any_spelling_and_order_without_torch(files):
    results = files(
        "results.json", [(str(i), text.replace(". ", ".\n")) for i, text in reversed(TEXTS.items())]
    )
    script = "import sys; sys.modules['torch'] = None; from parascribe.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "evaluate", results, files.references, "--json"],
        capture_output=True,
        check=True,
    )
    scores = json.loads(done.stdout)
    assert [scores[m] for m in ("Bleu_4", "METEOR", "ROUGE_L", "CIDEr")] == pytest.approx(
        [1, 1, 1, 10]
    )
    assert scores["constant"]["CIDEr"] < 3 and "items:40" in scores["signature"]


def test_a_mismatch_is_never_scored_silently(run, files):
    results = files("results.json", [*list(TEXTS.items())[2:], (77, "Extra.")])
    refused, allowed = (
        run("evaluate", results, files.references),
        run("evaluate", results, files.references, "--subset"),
    )
    assert (refused.status, refused.out, allowed.status) == (1, "", 0) and "38 items" in allowed.out
    for outcome in (refused, allowed):
        assert (
            "without a result: 2 (0, 1)" in outcome.err
            and "without a reference: 1 (77)" in outcome.err
        )
    doubled = run(
        "evaluate",
        files("twice.json", [*TEXTS.items(), ("7", "Again.")]),
        files.references,
        "--subset",
    )
    assert doubled.status == 1 and "several results: 1 (7)" in doubled.err


def test_json_stays_valid_with_a_file_name_that_is_not_utf8(run, files):
    results = files("results.json", [*TEXTS.items(), ("caf\udce9.jpg", "Extra.")])
    logging.disable()  # the captured standard error, unlike the real one, cannot hold that name
    try:
        outcome = run("evaluate", results, files.references, "--subset", "--json")
    finally:
        logging.disable(logging.NOTSET)
    assert "caf\udce9.jpg" in outcome.rows[0]["notes"][0]


def test_empty_text_scores_zero_and_stays_in_the_total():
    scored = parascribe.evaluate({**TEXTS, 0: ""}, TEXTS)
    assert scored.scores["ROUGE_L"] == pytest.approx(39 / 40)
    assert all(values[0] == 0 for values in scored.result.per_item.values())
    low, high = scored.result.intervals["ROUGE_L"]
    assert 0.9 <= low < 39 / 40 < high <= 1


def test_paired_test_tells_a_difference_from_none():
    worse = {i: text.replace("picture", "photo") for i, text in TEXTS.items()}
    assert parascribe.evaluate(TEXTS, TEXTS, against=worse).p_values()["Bleu_4"] < 0.01
    assert parascribe.evaluate(worse, TEXTS, against=worse).p_values()["Bleu_4"] == 1


def test_few_items_need_frequencies_for_cider():
    one = {0: TEXTS[0]}
    alone = parascribe.evaluate(one, one)
    assert alone.scores["CIDEr"] == 0 and "CIDEr means little" in alone.notes[0]
    assert parascribe.evaluate(one, one, frequencies=TEXTS).scores["CIDEr"] == pytest.approx(10)


def test_results_for_one_split_are_scored_on_that_split(features):
    scored = parascribe.evaluate(
        dict.fromkeys(range(34, 40), "The picture."), features / "paragraphs_v1.json"
    )
    assert len(scored.items) == 6 and "test split" in scored.notes[0]


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.csv"])
def test_scores_what_describe_wrote(run, trained, pictures, tmp_path, name):
    assert (
        run("describe", "--data", pictures, "--model", trained, "--output", tmp_path / name).status
        == 0
    )
    assert parascribe.evaluate(tmp_path / name, pictures).scores["Bleu_1"] > 0.6


def test_page_and_per_item_file(run, pictures, tmp_path):
    results = tmp_path / "results.jsonl"
    results.write_text(
        "\n".join(
            json.dumps({"image": str(p), "paragraph": "<b>The picture</b>"})
            for p in pictures.glob("*.png")
        )
    )
    run(
        "evaluate",
        results,
        pictures,
        "--html",
        tmp_path / "a.html",
        "--per-item",
        tmp_path / "a.jsonl",
    )
    page = (tmp_path / "a.html").read_text()
    assert page.count("data:image/jpeg") == page.count("&lt;b&gt;The") == 32 and "<b>" not in page
    assert json.loads((tmp_path / "a.jsonl").read_text().splitlines()[0])["image_id"] == "blue0.png"
    assert run("evaluate", results, pictures, "--per-item", results).status == 2
