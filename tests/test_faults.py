"""What kills and full disks leave behind. benchmarks/faults.py does the real thing."""

import gc
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

import parascribe
from parascribe import Description, ParascribeError, Sentence
from parascribe.captioners.folders import MODEL_FILES
from parascribe.collection import results_file
from parascribe.collection.formats import FORMATS
from parascribe.core import files
from parascribe.retrieval.store import DATABASE, Store
from parascribe.vision.cache import FeatureCache
from parascribe.vision.extract import encode_pictures

# Names with a line's ending in them, so that half an entry can look like a whole one.
NAMES = ["a.", "b}\n\udcff.jpg", "c\r\né.\n"]
every_format = pytest.mark.parametrize("layout", FORMATS)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)


def write_results(path, layout):
    file = results_file.ResultsFile(path, FORMATS[layout]())
    with file.opened():
        for name in NAMES:
            if f"id:{name}" not in {row.key for row in file.rows}:
                entry = file.layout.entry(Description(name, (Sentence("A yellow taxi."),)))
                file.add([results_file.Row(name, f"id:{name}", entry=entry)])
    return file


@every_format
def test_results_torn_at_any_byte_are_continued(tmp_path, layout):
    journal = write_results(path := tmp_path / "out", layout).journal
    whole, notes = path.read_bytes(), journal.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        journal.write_bytes(notes)
        write_results(path, layout)
        assert path.read_bytes() == whole


@every_format
def test_results_stopped_by_a_full_disk_at_any_write_are_continued(tmp_path, monkeypatch, layout):
    whole, extend = (
        write_results(tmp_path / "whole", layout).path.read_bytes(),
        results_file._extend,
    )
    for fails_at in range(1, 7):
        calls, path = iter(range(fails_at - 1, -99, -1)), tmp_path / str(fails_at)

        def filling(path, content, durable=False, calls=calls):
            if not next(calls):
                extend(path, content[: len(content) // 2])
                raise OSError(28, "No space left on device")
            extend(path, content)

        with monkeypatch.context() as patch, pytest.raises(ParascribeError, match="No space"):
            patch.setattr(results_file, "_extend", filling)
            write_results(path, layout)
        assert write_results(path, layout).path.read_bytes() == whole


@pytest.mark.parametrize("layout", ["jsonl", "coco", "csv"])
def test_a_shortened_last_entry_is_not_taken_for_a_torn_one(tmp_path, layout):
    path = write_results(tmp_path / "out", layout).path
    path.write_bytes(b"tan".join(path.read_bytes().rsplit(b"yellow", 1)).rstrip(b"\r\n"))
    rows = write_results(path, layout).rows
    assert "A tan taxi." in vars(rows[-1].pinned).values() and len(rows) == 3
    assert b"A tan taxi." in path.read_bytes()


@pytest.mark.parametrize("stops_at", [0, 1])
def test_a_file_and_its_journal_are_replaced_as_one(tmp_path, monkeypatch, stops_at):
    file, replace, calls = write_results(tmp_path / "out", "jsonl"), Path.replace, count()

    def dying(path, target):
        if next(calls) >= stops_at:
            patch.setattr(Path, "unlink", lambda *_, **__: None)  # a kill clears nothing up
            raise KeyboardInterrupt
        replace(path, target)

    file = results_file.ResultsFile(file.path, file.layout)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), file.opened():
        file.rename(file.rows[0], "renamed", file.rows[0].key)
        patch.setattr(Path, "replace", dying)
    rows = write_results(file.path, "jsonl").rows
    assert [(row.image, row.pinned) for row in rows[:1]] == [
        ("renamed" if stops_at else "a.", None)
    ]
    assert len(file.path.read_bytes().splitlines()) == len(rows) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_killed_writers_temporary_file_goes_and_a_live_ones_stays(tmp_path):
    script = """if True:
        import os, pathlib, sys
        from parascribe.core.files import replacing
        with replacing(pathlib.Path(sys.argv[1])) as partial:
            partial.write_text("half")
            os.kill(os.getpid(), 9)"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.txt"])
    (leftover,) = tmp_path.iterdir()
    foreign = leftover.with_name(leftover.name.replace(files._machine(), "elsewhere"))
    foreign.touch()
    with files.replacing(tmp_path / "b.txt") as live:
        live.touch()
        files._remove_leftovers.cache_clear()
        files.write_text(tmp_path / "a.txt", "whole")
    assert {path.name for path in tmp_path.iterdir()} == {"a.txt", "b.txt", foreign.name}


@contextmanager
def files_capped_at(size):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("room", [4096, 15_400])
def test_features_that_do_not_fit_are_reported_and_not_kept(room):
    cache = FeatureCache({"room": room})
    with pytest.raises(ParascribeError, match="File too large"), files_capped_at(room):
        cache.put("abcd", np.zeros((10, 768), np.float16))
    assert not cache.path("abcd").exists()


def test_an_index_stopped_before_it_had_tables_is_not_yet_an_index(tmp_path):
    (tmp_path / DATABASE).touch()
    with pytest.raises(ParascribeError, match="not an index; make one"):
        Store(tmp_path)
    with closing(Store(tmp_path, {})) as store:
        assert store.rows() == 0


def test_an_index_is_read_on_a_full_disk_and_sees_later_updates(tmp_path):
    (folder := tmp_path / "what? 100% #1").mkdir()
    Store(folder, {}).close()
    with pytest.raises(ParascribeError, match="the disk is full"), files_capped_at(4096):
        Store(folder, {})
    gc.collect()
    with files_capped_at(4096):
        reader = Store(folder)
    with closing(reader):
        with pytest.raises(sqlite3.Error, match="readonly"):
            reader.query("DELETE FROM free")
        script = (
            "import pathlib, sys; from parascribe.retrieval.store import Store;"
            "Store(pathlib.Path(sys.argv[1]), {}).note('later', 'yes')"
        )
        subprocess.run([sys.executable, "-c", script, folder], check=True)
        assert reader.query("SELECT value FROM about WHERE name = 'later'") == [("yes",)]


def test_a_damaged_pictures_error_does_not_hold_its_pixels(trained, tmp_path):
    Image.effect_noise((123, 457), 50).save(path := tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:-5000])
    encoder = parascribe.load(trained).encoder
    gc.collect()
    gc.disable()  # a collection may not come before the next large picture does
    try:
        (error,) = encode_pictures(encoder, [path])
        held = [item.size for item in gc.get_objects() if type(item) is PngImageFile]
    finally:
        gc.enable()
    assert "cut.png: damaged" in str(error) and (123, 457) not in held


@pytest.mark.parametrize("name", MODEL_FILES)
@pytest.mark.parametrize("kept", [None, 0, 0.5])
def test_a_model_with_a_file_missing_or_cut_gets_one_line(
    run, trained, pictures, tmp_path, name, kept
):
    for other in set(MODEL_FILES) - {name}:
        shutil.copy(trained / other, tmp_path)
    if kept is not None:
        content = (trained / name).read_bytes()
        (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    outcome = run("describe", pictures, "--model", tmp_path)
    assert (outcome.status, outcome.err.count("\n")) == (1, 1) and name in outcome.err
