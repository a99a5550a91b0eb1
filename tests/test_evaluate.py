import json
import logging
import subprocess
import sys

import pytest
from toys import COLOURS, paragraph_about

import parascribe
from parascribe.data.dataset import read_dataset, with_seeded_split
from parascribe.data.splits import Splits, save_splits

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


def test_coco_rows_read_the_same_with_and_without_further_fields(tmp_path):
    rows = [
        {"image_id": 7.0, "id": 1, "caption": " Half an emoji: \ud83d "},
        {"image_id": " b ", "caption": ""},
    ]
    for wrap in (list, lambda rows: {"images": [{"id": 7, "file": "x.jpg"}], "annotations": rows}):
        (tmp_path / "a.json").write_text(json.dumps(wrap(rows)))
        (tmp_path / "b.json").write_text(json.dumps(wrap([row | {"score": 1} for row in rows])))
        assert read_dataset(tmp_path / "a.json") == read_dataset(tmp_path / "b.json")


def test_saved_splits_choose_the_references_and_the_constants_text(run, files, tmp_path):
    items = read_dataset(files.references)
    used = with_seeded_split(items, 0.2, 0.2, seed=0)
    save_splits(tmp_path / "run", {"data": Splits.of(used, items)})
    results = files("val.json", [(item.id, "A picture.") for item in used if item.split == "val"])
    assert "--splits" in run("evaluate", results, files.references, "--split", "val").err
    (scores,) = run(
        "evaluate", results, files.references, "--splits", tmp_path / "run", "--json"
    ).rows
    assert scores["items"] == 8 and "val split" in scores["notes"][0]
    assert scores["constant"]["health"]["distinct"] == 1 / 8


def test_instance_files_add_to_what_chair_accepts(run, files, tmp_path):
    references = files("r.json", [(1, "A man outside."), (2, "A street."), (3, "A room.")])
    results = files("o.json", [(1, "A man, a bench and a dog."), (2, "A car."), (3, "A room.")])

    def instances(name, images, rows):
        content = {
            "categories": [{"id": 15, "name": "bench"}, {"id": 3, "name": "car"}],
            "images": [{"id": i, "file_name": f"{i:012}.jpg"} for i in images],
            "annotations": [{"image_id": i, "category_id": kind} for i, kind in rows],
        }
        (tmp_path / name).write_text(json.dumps(content))
        return "--instances", tmp_path / name

    def chair(*options):
        (scores,) = run("evaluate", results, references, "--json", *options).rows
        return scores["CHAIRs"], scores["CHAIRi"]

    val, train = instances("val.json", [1, 2], [(1, 15), (2, 3)]), instances("train.json", [3], [])
    assert chair() == (2 / 3, 3 / 4)
    assert chair(*val, *train, "--per-item", tmp_path / "each.jsonl") == (1 / 3, 1 / 4)
    assert json.loads((tmp_path / "each.jsonl").read_text().splitlines()[0])["invented"] == ["dog"]
    assert chair(*val, "--subset") == (1 / 2, 1 / 4)
    assert "not listed: 1 (3)" in run("evaluate", results, references, *val).err
    wrong = run("evaluate", results, references, "--instances", references)
    assert wrong.status == 1 and "r.json: not a COCO instance file" in wrong.err


class KnowsColours:
    author = "colours 1"

    def confidences(self, picture, sentences):
        if not picture.stat().st_size:
            raise parascribe.ParascribeError(f"{picture.name}: empty")
        return [0.9 if picture.stem in sentence else 0.2 for sentence in sentences]


def test_a_verifier_counts_the_false_sentences_to_expect(tmp_path):
    for name, content in {"red": b"1", "blue": b"1", "green": b""}.items():
        (tmp_path / f"{name}.png").write_bytes(content)
    references = {f"{name}.png": f"It is {name}." for name in ("red", "blue", "green", "gone")}
    results = dict.fromkeys(references, "It is red. It is tall.")
    options = {"verifier": KnowsColours(), "images": tmp_path}
    with pytest.raises(parascribe.ParascribeError, match=r"without a picture .* \(gone.png\)"):
        parascribe.evaluate(results, references, **options)
    scored = parascribe.evaluate(results, references, subset=True, against=references, **options)
    assert scored.scores["false_sentences"] == pytest.approx((0.9 + 1.6) / 2)
    assert scored.scores["false_share"] == pytest.approx(2.5 / 4)
    assert scored.reference_scores["false_share"] == pytest.approx(0.1)
    assert "false_share" in scored.p_values() and "verifier:colours 1" in scored.signature
    assert "green.png: empty" in scored.notes[-1]


def test_a_model_without_a_verifier_is_refused(run, trained, pictures):
    outcome = run("evaluate", pictures, pictures, "--verifier", trained)
    assert outcome.status == 2 and "no verifier" in outcome.err
