import json

import pytest


@pytest.fixture
def analyze(run, trained, pictures):
    return lambda name, *more: run("analyze", name, pictures, *more, "--model", trained)


def test_meg_copies_what_it_has_learnt(analyze):
    scores = json.loads(analyze("reconstruct", "--json").out)
    assert scores["Bleu_4"] > 0.95 > scores["constant"]["Bleu_4"]


@pytest.mark.parametrize("sentence", ["The picture is red.", "the picture is red"])
def test_a_sentence_is_nearest_to_its_twins(analyze, sentence):
    lines = analyze("similar", sentence, "--top", 3).out.splitlines()
    assert len(lines) == 3 and all("The picture is red." in line for line in lines)


def test_the_map_is_self_contained(analyze, tmp_path):
    assert analyze("map", "-o", tmp_path).status == 0
    page = (tmp_path / "map.html").read_text()
    assert (
        page.count("data:image/jpeg") == 32
        and "http" not in page
        and (tmp_path / "map.png").exists()
    )


def test_scores_peak_at_the_true_length(analyze, tmp_path):
    sweep = json.loads(analyze("lengths", "--json", "--plot", tmp_path / "a.png").out)
    bleu = {int(offset): scores["Bleu_4"] for offset, scores in sweep["by_offset"].items()}
    assert bleu[0] > 0.9 > max(bleu[-10], bleu[10]) and (min(bleu), max(bleu)) == (-50, 50)
    constant = next(error for name, error in sweep["errors"].items() if name.startswith("always"))
    assert constant == 2 and sweep["errors"]["NModel"] < 3  # texts have 12 or 16 words


def test_retrieval_does_not_break_ties_in_its_own_favour(analyze, trained, tmp_path):
    rates = json.loads(
        analyze("retrieval", "--json", "--against", trained, "--plot", tmp_path / "a.png").out
    )
    assert set(rates) == {"default", "text", "encoding", f"text, {trained.name}"}
    assert rates["text"]["10"] == 1  # eight pictures share each colour
    assert rates["encoding"]["10"] > 0.5
    assert rates["text"]["1"] <= 8 / 32
