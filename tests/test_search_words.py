"""Words, filters and weak hits."""

import os
import shutil
import time
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stand_ins import StandIn, save
from toys import COLOURS, EXAMPLES, picture_of

import parascribe
from parascribe import Description, Index, ParascribeError, Sentence
from parascribe.collection.collection import Collection
from parascribe.collection.survey import Survey
from parascribe.collection.texts import Words
from parascribe.data.folders import Walk
from parascribe.retrieval import indexing
from parascribe.retrieval.embedder import MOST_PARTS, parts_of
from parascribe.retrieval.matching import match_words
from parascribe.retrieval.relevance import are_weak
from parascribe.retrieval.store import Store
from parascribe.vision.encoders import SentenceEncoder

FIXTURES = Path(__file__).parent / "fixtures"
CAPTIONS = {
    "trips/Łódź/a.png": "Zoë O'Brien with the puppies, summer 1987.",
    "trips/Łódź/IMG_1987.png": None,
    "trips/rome/b.png": "Red barn. Mr Brown is in the STRAẞE.",
    "trips/rome-2/c.png": "東京タワーの前で。Ο Νίκος και η Алёна.",
    "home/OldMill.png": None,
    "home/d.png": "our trip with margarethe",
    "e.png": None,
}


def set_day(path, *day):
    os.utime(path, (time.mktime((*day, 12, 0, 0, 0, 0, -1)),) * 2)


@pytest.fixture(scope="module")
def archive(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("above") / "archive"
    for number, (name, caption) in enumerate(CAPTIONS.items()):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture_of(list(COLOURS)[number % 4], number).save(path)
        set_day(path, 2001 + number, 6, 30)
        if caption:
            path.with_suffix(".txt").write_text(caption, "utf-8")
    with Collection(folder) as collection:
        records = {record.path: record for record in collection.scan()}
        draft = Description("", (Sentence("A sign."),), None, ("kiosk",), "CAFÉ MÜLLER", "one 1")
        collection.add_draft(records["e.png"], draft)
        mill = records["home/OldMill.png"]
        collection.save(mill, Words("", "A weir.", ["harvest festival"]), mill.version)
    parascribe.index(folder, folder.with_name("index"), trained)
    return folder


@pytest.fixture(scope="module")
def index(archive):
    with Index(archive.with_name("index")) as opened:
        yield opened


@pytest.fixture
def copied(archive, tmp_path):
    shutil.copytree(archive.parent, tmp_path, dirs_exist_ok=True)
    return tmp_path


def stems(hits):
    return [Path(hit.image).stem for hit in hits]


def matched(index, query):
    """The pictures that the words alone vouch for."""
    with index._view(1):
        sure = match_words(query, index.store.labels.rows_with, index.store.rows()).is_sure
        return {Path(index.store.text(int(row))[0]).stem for row in np.flatnonzero(sure)}


@pytest.mark.parametrize(
    ("query", "stem"),
    [
        ("zoe", "a"),
        ("ZOE\u0308", "a"),
        ("o\u2019brien's", "a"),
        ("a puppy", "a"),
        ("1987", "a"),  # a caption's year goes before a file's number
        ("a green field in 1987", "a"),
        ("a photo of zoe on a blue lake", "a"),
        ("strasse", "b"),
        ("a lake with Mr Brown", "b"),
        ("東京", "c"),
        ("ΝΙΚΟΣ", "c"),
        ("алена", "c"),
        ("a blue lake with Margarethe", "d"),
        ("cafe muller", "e"),
        ("Harvest", "OldMill"),
        ("weir", "OldMill"),
        ("old mill", "OldMill"),
        ("oldmill", "OldMill"),
        ("lodz img", "IMG_1987"),
    ],
)
def test_words_put_their_picture_first(index, query, stem):
    first, second = index.search(query, 2)
    assert stems([first]) == [stem] and first.score > second.score and stem in matched(index, query)


@pytest.mark.parametrize("query", ["Red bus", "a brown dog", "png", "above0", "kiosk", "sign"])
def test_everyday_words_a_models_guesses_and_outer_folders_vouch_for_nothing(index, query):
    assert matched(index, query) == set()


def test_a_word_that_a_paragraph_shares_with_a_caption_adds_little(index):
    query = "A wide green field lies under a grey sky. Two puppies run past a fence in Zoe's farm."
    with index._view(1):
        words = match_words(query, index.store.labels.rows_with, index.store.rows())
    assert 0 < words.bonus.max() < 0.04 and not words.is_sure.any()


@pytest.mark.parametrize(
    "query",
    ['"zoe', "zoe*", "NOT zoe", "person:zoe", "-zoe", "NEAR(zoe, 2)", "^zoe\0", "zoe\ud83d"],
)
def test_operators_are_only_text(index, query):
    assert stems(index.search(query, 1)) == ["a"]


@given(st.text(max_size=30))
def test_no_text_is_an_error_to_the_word_index(index, text):
    assert "a" in matched(index, f"{text} 1987") or len(text.split()) > 1


def test_filters_apply_before_the_best_are_taken(index, archive):
    def found(**filters):
        each = [set(stems(index.search("red", 9, m, **filters))) for m in ("default", "encoding")]
        assert each[0] == each[1] == set(stems(index.search_by_picture(cat, 9, **filters)))
        return each[0]

    cat = picture_of("red")
    assert found(folder=archive / "trips") == {"a", "IMG_1987", "b", "c"}
    assert found(folder=f"{archive}/trips/rome/") == {"b"}
    assert len(found(folder=archive.parent)) == len(found(folder=archive.anchor)) == 7
    assert found(folder=archive.with_name("index")) == found(folder=archive / "%") == set()
    assert found(since=date(2003, 6, 30), until=date(2004, 6, 30)) == {"b", "c"}
    assert found(folder=archive / "home", since=date(2005, 7, 1)) == {"d"}
    assert stems(index.search("zoe", 1, folder=archive / "trips/rome")) == ["b"]
    with pytest.raises(ParascribeError, match="is after"):
        index.search("red", since=date(2004, 1, 1), until=date(2003, 1, 1))


def test_a_folder_is_found_from_an_index_that_has_moved(copied):
    with Index(copied / "index") as index:
        assert stems(index.search("red", folder=copied / "archive/trips/rome")) == ["b"]


def test_the_command_takes_years_months_and_days(run, archive, monkeypatch):
    def search(*options):
        return run("search", archive.with_name("index"), "red", "--format", "jsonl", *options)

    def found(*options):
        return sorted(Path(hit["image"]).stem for hit in search(*options).rows[0]["results"])

    monkeypatch.chdir(archive)
    assert found("--since", "2003", "--until", "2004") == ["b", "c"]
    assert found("--until", "2001-06", "--folder", "trips") == ["a"]
    assert found("--until", "2001-06-29") == []
    for options in (["--since", "2003-13"], ["--until", "31/12/2003"], ["--folder", "nowhere"]):
        outcome = search(*options)
        assert outcome.status == 2 and options[1] in outcome.err


def test_a_saved_correction_is_found_at_once_and_costs_one_entry(copied, monkeypatch):
    parascribe.index(copied / "archive", copied / "index")
    path = str(copied / "archive/trips/Łódź/a.png")
    with Index(copied / "index") as index, Survey([], [path], keeps=True) as survey:
        (found,) = survey.pictures
        assert matched(index, "zoe") == {"a"}
        found.collection.save(found.record, Words("Agnieszka.", "", ["regatta"]), found.version)
        monkeypatch.delattr(Store, "known")
        with indexing.indexer(copied / "index") as opened:
            opened.update([], survey, Walk(), False)
        assert matched(index, "agnieszka") == matched(index, "regatta") == {"a"}
        assert matched(index, "zoe") == set()


def test_words_and_days_follow_the_disk(copied):
    parascribe.index(copied / "archive", copied / "index")
    home = copied / "archive/home"
    (home / "OldMill.png").rename(home / "NewForge.png")
    (home / "d.txt").unlink()
    set_day(home / "d.png", 1999, 1, 1)
    shutil.rmtree(copied / "archive/trips/rome")
    parascribe.index(copied / "archive", copied / "index")
    with Index(copied / "index") as index:
        assert matched(index, "forge") == {"NewForge"}
        assert matched(index, "home") == {"NewForge", "d"}
        assert not any(matched(index, gone) for gone in ("mill", "margarethe", "strasse"))
        assert stems(index.search("red", until=date(1999, 12, 31))) == ["d"]


def test_an_open_index_does_not_keep_a_filters_old_answer(copied):
    filters = {"folder": copied / "archive/home", "until": date(2002, 1, 1)}
    with Index(copied / "index") as index:
        assert index.search("red", **filters) == []
        set_day(copied / "archive/home/d.png", 1999, 1, 1)
        (copied / "archive/trips/Łódź").rename(copied / "archive/home/Łódź")
        parascribe.index(copied / "archive", copied / "index")
        assert set(stems(index.search("red", **filters))) == {"a", "d"}


def test_a_draft_must_have_every_word_of_the_query():
    words = match_words("the puppies in a Van", lambda *_: np.zeros(0, int), 1)
    drafts = ["A puppy sits on two vans.", "A puppy sits.", "A puppy in a caravan."]
    assert list(map(words.are_all_in, drafts)) == [True, False, False]


def test_the_bar_rises_with_the_gallery_and_falls_behind_a_real_match():
    assert are_weak(np.array([0.11, 0.03]), 10).tolist() == [False, True]
    assert are_weak(np.array([0.11, 0.03]), 5000).tolist() == [True, True]
    assert are_weak(np.array([0.2, 0.11, 0.03]), 5000).tolist() == [False, False, True]


def test_an_empty_index_takes_every_filter(tmp_path):
    with indexing.indexer(tmp_path / "index", "bundled"), Index(tmp_path / "index") as index:
        index._relevance = None  # so that SigLIP is not loaded
        assert index.search("Anna", 5, "text", tmp_path, date.min, date.max) == []


@pytest.mark.parametrize("name", ["stored-v2-archive", "stored-v3-archive", "stored-index-3"])
def test_a_stored_index_has_words_before_and_after_its_next_update(name, tmp_path, monkeypatch):
    for part in ("stored-v1/encoder", "stored-v2/run"):
        shutil.copytree(FIXTURES / part, tmp_path / Path(part).name)
    if name == "stored-index-3":  # it holds the index alone
        shutil.copytree(FIXTURES / "stored-v3-archive/archive", tmp_path / "archive")
    monkeypatch.chdir(shutil.copytree(FIXTURES / name, tmp_path, dirs_exist_ok=True))
    before = Path("archive.index/index.sqlite").read_bytes()
    with Index("archive.index", "run", precision="fp32") as index:
        assert matched(index, "green0") == {"green0"} and len(index.search("red")) == 4
        assert name == "stored-v2-archive" or matched(index, "anna") == {"red0"}
        assert Path("archive.index/index.sqlite").read_bytes() == before
        Path("archive/yellow0.txt").write_text("Berta's field.")
        assert parascribe.index("archive", "archive.index", "run").added == 0
        assert matched(index, "berta") == {"yellow0"}
        assert len(index.search("red", folder="archive", since=date(1980, 1, 1))) == 4


def test_a_copy_is_found_by_its_own_name(tmp_path, monkeypatch):
    StandIn().install(monkeypatch)
    shutil.copy(save(tmp_path / "photos/first.png", 1), tmp_path / "photos/second.png")
    parascribe.index(tmp_path / "photos", tmp_path / "index", "bundled")
    with Index(tmp_path / "index") as index:
        assert matched(index, "second") == {"second"}


@pytest.mark.parametrize(
    "query", ["a cat. " * 2850, " ".join(f"Cat {n}." for n in range(2000)), "x" * 20_000]
)
def test_a_long_query_costs_few_passes(index, query, monkeypatch):
    encode, read = SentenceEncoder.encode, []
    monkeypatch.setattr(SentenceEncoder, "encode", lambda s, t: read.extend(t) or encode(s, t))
    assert len(index.search(query)) == 7 and 0 < len(read) <= MOST_PARTS + 1


def test_a_long_paragraph_loses_no_sentence_and_a_longer_one_keeps_its_ends():
    sentences = [f"There is a large thing of kind {number} here." for number in range(400)] + [
        "The end."
    ]
    assert parts_of(" ".join(sentences[:7])) == sentences[:7]
    assert " ".join(parts_of(paragraph := " ".join(sentences[:40]))) == paragraph
    parts = parts_of(" ".join(sentences))
    assert parts[0].startswith(sentences[0]) and parts[-1].endswith("end.")


def test_absent_things_and_nonsense_are_weak(run, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "photos", ignore=shutil.ignore_patterns(".*"))
    (tmp_path / "photos/rocket.txt").write_text("Taken by Wojciech.")
    for number, name in enumerate(("cat", "coffee")):  # so that their names do not help
        (tmp_path / f"photos/{name}.jpg").rename(tmp_path / f"photos/{number}.jpg")
    parascribe.index(tmp_path / "photos", tmp_path / "index", "bundled")
    paragraph = "A cat looks at the camera. Its fur is striped. It has green eyes and a pink nose."
    with Index(tmp_path / "index") as index:
        strong = {
            query: stems(hit for hit in index.search(query) if not hit.weak)
            for query in (
                "a tabby cat",
                paragraph,
                "espresso",
                "wojciech",
                "a walrus",
                "mnbv cxzlk",
            )
        }
    assert list(strong.values()) == [["0"], ["0"], ["1"], ["rocket"], [], []]
    outcome = run("search", tmp_path / "index", "a walrus")
    assert outcome.out.count("(weak)") == 3 and "Nothing fits" in outcome.err
