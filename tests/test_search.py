import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from toys import COLOURS, paragraph_about, picture_of

import parascribe
from parascribe import Index, ParascribeError
from parascribe.collection.database import address_of
from parascribe.data.text import split_sentences
from parascribe.data.tokenizer import EOS
from parascribe.models.batch import Regions, TextBatch
from parascribe.retrieval import indexing
from parascribe.retrieval.embedder import Embedder
from parascribe.retrieval.entries import EntryMaker
from parascribe.retrieval.store import Store


@pytest.fixture
def photos(tmp_path):
    for colour in COLOURS:
        (tmp_path / "photos" / colour).mkdir(parents=True)
        picture_of(colour, 60).save(tmp_path / "photos" / colour / "same.png")
    return tmp_path / "photos"


@pytest.fixture
def made(photos, trained, tmp_path):
    assert parascribe.index(photos, tmp_path / "index", trained).added == 4
    return tmp_path / "index"


def colours(hits):
    return [Path(hit.image).parent.name for hit in hits]


def test_the_text_method_finds_each_colour(run, made, tmp_path):
    (tmp_path / "queries.txt").write_text("\r\n\r\n".join(map(paragraph_about, COLOURS)))
    outcome = run(
        "search",
        made,
        "--queries",
        tmp_path / "queries.txt",
        "--method",
        "text",
        "--top",
        1,
        "--format",
        "jsonl",
    )
    assert [Path(row["results"][0]["image"]).parent.name for row in outcome.rows] == list(COLOURS)


def test_encoding_scores_equal_a_loop_that_is_not_told_the_answer(made):
    index, query = Index(made), paragraph_about("red", 1)
    captioner = index.model.captioner
    text = TextBatch.of([[[*captioner.tokenizer.encode(s), EOS] for s in split_sentences(query)]])
    for hit in index.search(query, method="encoding"):
        ((_, seen),) = index.model.look([parascribe.Case([hit.image])])
        regions = Regions.stack([captioner.space.of_pictures(seen)])
        with torch.no_grad():
            ours = captioner.meg.encode(regions, text)
            theirs = captioner.network.codes(regions, len(split_sentences(hit.paragraph)))[0]
        assert hit.score == pytest.approx(
            F.cosine_similarity(ours[:, None], theirs, dim=-1).amax(1).mean().item(), abs=2e-3
        )


@pytest.mark.parametrize("method", ["default", "text", "encoding"])
def test_a_query_is_only_ever_text(made, method):
    hits = Index(made).search(
        'red" OR 1=1; DROP TABLE pictures -- NEAR(*) %' + " word" * 300, method=method
    )
    assert hits and np.isfinite([hit.score for hit in hits]).all()


def test_an_update_follows_the_disk_and_an_open_index_sees_it(made, photos):
    index = Index(made)
    assert colours(index.search_by_picture(picture_of("blue", 1), top=1)) == ["blue"]
    shutil.rmtree(photos / "blue")
    picture_of("blue", 2).save(photos / "red/same.png")
    picture_of("red", 3).save(photos / "green/new.png")
    os.utime(photos / "yellow/same.png", (1, 1))
    update = parascribe.index(photos, made)
    assert (update.added, update.changed, update.unchanged, update.forgotten) == (1, 1, 2, 1)
    assert colours(index.search_by_picture(picture_of("blue", 1), top=1)) == ["red"]
    assert colours(index.search("lake", method="text")) == ["red"]
    assert sorted(colours(index.search("anything", top=99))) == ["green", "green", "red", "yellow"]


def test_an_entry_carries_anyones_text(trained):
    embedder = Embedder(trained)
    regions = list(embedder.regions([picture_of("red"), picture_of("red")]))
    ours, theirs = EntryMaker(embedder).make(regions, [None, "Grandmother's barn, in 1931."])
    assert ours[0].startswith("The picture is red.") and theirs[0] == "Grandmother's barn, in 1931."
    assert np.allclose(ours[1], theirs[1], atol=1e-6)


def test_nothing_to_do_needs_no_torch(made, photos):
    script = "import sys; sys.modules['torch'] = None; from parascribe.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "index", photos, "-o", made], capture_output=True, text=True
    )
    assert done.returncode == 0 and "4 unchanged" in done.stderr


def test_an_unplugged_drive_deletes_nothing(run, made, photos, tmp_path):
    (photos / "red").rename(tmp_path / "elsewhere")
    (photos / "red").symlink_to(tmp_path / "unplugged")
    assert run("index", photos, "-o", made).status == 1
    photos.rename(tmp_path / "away")
    assert run("index", photos, "-o", made).status == 1
    photos.mkdir()  # an empty mount point
    assert run("index", photos, "-o", made).status == 1
    assert [hit.missing for hit in Index(made).search("red")] == [True] * 4
    assert run("search", made, "red").out.count("(missing)") == 4
    assert "4 forgotten" in run("index", photos, "-o", made, "--prune").err
    assert Index(made).search("red") == []


def test_a_stopped_update_leaves_a_usable_index(photos, trained, tmp_path, monkeypatch):
    put, seen = Store.put, []

    def put_then_stop(store, entries):
        put(store, entries)
        seen.append(len(Index(tmp_path / "index").search("red")))  # while the update runs
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(indexing, "COMMIT_EVERY", 3)
        patch.setattr(Store, "put", put_then_stop)
        parascribe.index(photos, tmp_path / "index", trained)
    assert seen == [3] and parascribe.index(photos, tmp_path / "index").added == 1


def test_another_model_a_newer_format_and_other_files_are_refused(made, photos):
    with pytest.raises(ParascribeError, match="made with another model"):
        parascribe.index(photos, made, "bundled")
    with pytest.raises(ParascribeError, match="holds something else"):
        parascribe.index(photos, photos)
    with sqlite3.connect(made / "index.sqlite") as database:
        database.execute("UPDATE about SET value = 99 WHERE name = 'format'")
    with pytest.raises(ParascribeError, match="upgrade parascribe"):
        Index(made)


def test_a_persons_text_is_what_is_searched_and_shown(made, photos):
    (photos / "red/same.txt").write_text("Anna at the well.")
    assert parascribe.index(photos, made).unchanged == 4
    (hit,) = Index(made).search("Anna", method="text")
    assert (colours([hit]), hit.paragraph, hit.author) == (["red"], "Anna at the well.", "person")
    (photos / "red/same.txt").unlink()
    shutil.copy(photos / "blue/same.png", photos / "green/copy.png")
    parascribe.index(photos, made)
    assert colours(Index(made).search("barn", method="text")) == ["red"]
    twins = Index(made).search_by_picture(photos / "blue/same.png", top=2)
    assert colours(twins) == ["blue", "green"] and twins[0].score == twins[1].score
    assert len(Index(made).search("red", method="encoding")) == 5


def test_a_read_only_index_is_searched_and_sees_its_owners_updates(made, photos, monkeypatch):
    connect = Store.connect

    def refusing(store, file, options=""):  # as SQLite does, though never to an administrator
        if options:
            return connect(store, file, options)
        error = sqlite3.OperationalError("attempt to write a readonly database")
        error.sqlite_errorname = "SQLITE_READONLY_DIRECTORY"
        raise error

    before = sorted(made.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(Store, "connect", refusing)
        index = Index(made)
    assert len(index.search("red")) == 4 and sorted(made.iterdir()) == before
    shutil.rmtree(photos / "blue")
    parascribe.index(photos, made)
    assert len(index.search("red")) == 3


def test_a_unc_path_has_no_uri_authority(made):
    assert address_of(PureWindowsPath(r"\\nas\photos\a #1")) == "file:////nas/photos/a%20%231"
    assert address_of(PureWindowsPath(r"C:\a")) == "file:///C:/a"
    if sys.platform != "win32":  # where two leading slashes are one
        assert len(Index(f"/{made}").search("red")) == 4
