"""Any order of describing, indexing, editing and moving keeps words with their pictures."""

import os
import shutil
import tempfile
import time
from itertools import count
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from stand_ins import StandIn, draft, indexed, number_of, save, table

import parascribe
from parascribe.collection.archive import Archive
from parascribe.collection.collection import Collection
from parascribe.collection.embedded import DESCRIPTION
from parascribe.collection.formats import Csv
from parascribe.collection.placing import Targets
from parascribe.collection.xmp import Packet
from parascribe.data.folders import Walk

NAMES = st.sampled_from([f"{folder}{stem}.png" for folder in ("", "x/", "y/") for stem in "abc"])
PICKS = st.integers(0, 11)


def sidecars(path):
    return [path.with_suffix(".txt"), Path(f"{path}.xmp"), path.with_suffix(".xmp")]


def text_in(sidecar):
    content = sidecar.read_bytes()
    return (
        content.decode().strip() if sidecar.suffix == ".txt" else Packet(content).text(DESCRIPTION)
    )


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.patch, self.scratch = pytest.MonkeyPatch(), tempfile.mkdtemp()
        self.patch.chdir(self.scratch)
        self.patch.setattr("os.fsync", lambda _: None)
        self.model = StandIn().install(self.patch)
        self.root, self.serial, self.numbers = Path("photos"), count(), count()
        self.written = {}  # each text that a person wrote, and its picture's number
        self.latest = {}  # by picture
        self.unseen = set()  # pictures that were edited since parascribe last ran
        self.is_known = self.is_current = False  # the files; the results file

    def teardown(self):
        self.patch.undo()
        shutil.rmtree(self.scratch)

    def pictures(self):
        return sorted(self.root.rglob("*.png"))

    def pick(self, pick):
        return (pictures := self.pictures())[pick % len(pictures)]

    def may_move(self):
        """No trace tells whose a .txt is that was edited and then shuffled twice, all unseen."""
        return self.is_known or not self.unseen

    def moved(self):
        self.is_known = self.is_current = False
        time.sleep(0.005)  # file times are coarse, and no person is that quick

    def note(self, number):
        text = f"Words {next(self.serial)} of a person."
        self.written[text], self.latest[number] = number, text
        self.unseen.add(number)
        return text

    def is_about(self, text, number):
        drafts = (draft(number, model) for model in ("one", "two", "index"))
        return self.written.get(text) == number or text in drafts

    def check(self, path, text, may_be_older=False):
        number = number_of(path)
        assert self.is_about(text, number)
        if number in self.latest:
            assert text == self.latest[number] or (may_be_older and text in self.written)

    @initialize(kind=st.sampled_from(["txt", "xmp"]))
    def begin(self, kind):
        for name in ("a.png", "b.png", "x/a.png"):
            save(self.root / name, next(self.numbers))
        self.describe(kind, "one", overwrite=False)

    @rule(
        kind=st.sampled_from([None, "txt", "xmp", "adobe-xmp"]),
        model=st.sampled_from(["one", "two"]),
        overwrite=st.booleans(),
    )
    def describe(self, kind, model, overwrite):
        archive = Archive(
            Csv(), model, output=Path("o.csv"), targets=Targets(kind), overwrite=overwrite
        )
        assert not archive.describe([str(self.root)], list(Walk().pictures([self.root]))).failed
        rows = [row for row in table("o.csv") if Path(row["image"]).exists()]
        assert sorted(Path(row["image"]) for row in rows) == self.pictures()
        for row in rows:
            self.check(row["image"], row["paragraph"], may_be_older=True)
        for path in self.pictures() if kind else []:
            own = [file for file in sidecars(path) if file.exists()]
            assert all(self.is_about(text_in(file), number_of(path)) for file in own)
            asked = [text_in(file) for file in own if file.suffix[1:] in kind]
            assert asked
            for text in asked:
                self.check(path, text, may_be_older=True)
        self.unseen, self.is_known, self.is_current = set(), True, True

    @rule()
    def index(self):
        assert not parascribe.index(self.root, "index").errors
        entries = indexed("index")
        for path in self.pictures():
            text, _, number = entries[str(path.absolute())]
            self.check(path, text)
            assert number == number_of(path)
        self.unseen, self.is_known = set(), True

    @rule(pick=PICKS, which=st.integers(0, 2))
    def edit_a_sidecar(self, pick, which):
        number = number_of(path := self.pick(pick))
        file = sidecars(path)[which]
        # A person edits what they see as this picture's, and leaves one thing to find at a time.
        if number in self.unseen or not self.is_known:
            return
        if file.exists() and not self.is_about(text_in(file), number):
            return
        packet = Packet(file.read_bytes() if file.exists() and which else b"")
        packet.set_text(DESCRIPTION, text := self.note(number))
        file.write_bytes(packet.content() if which else text.encode())
        time.sleep(0.005)

    @rule(pick=PICKS)
    def edit_the_results(self, pick):
        number = number_of(path := self.pick(pick))
        if self.is_current and number not in self.unseen:
            (old,) = (row["paragraph"] for row in table("o.csv") if Path(row["image"]) == path)
            content = Path("o.csv").read_bytes()
            cells = (f"{path},{text},".encode() for text in (old, self.note(number)))
            Path("o.csv").write_bytes(content.replace(*cells))

    @rule(pick=PICKS, name=NAMES, along=st.booleans())
    def rename(self, pick, name, along):
        old, new = self.pick(pick), self.root / name
        if (
            self.may_move()
            and not new.exists()
            and not (along and any(map(Path.exists, sidecars(new))))
        ):
            new.parent.mkdir(exist_ok=True)
            for a, b in [(old, new), *zip(sidecars(old), sidecars(new), strict=True)][
                : 4 if along else 1
            ]:
                if a.exists():
                    a.rename(b)
            self.moved()

    @rule(one=PICKS, other=PICKS, along=st.booleans())
    def swap(self, one, other, along):
        one, other, spare = self.pick(one), self.pick(other), Path("spare")
        pairs = [(one, other), *zip(sidecars(one), sidecars(other), strict=True)]
        for a, b in pairs[: 4 if along else 1] if self.may_move() else []:
            for old, new in ((a, spare), (b, a), (spare, b)):
                if old.exists():
                    old.rename(new)
        self.moved()

    @rule(to_another_disk=st.booleans())
    def move(self, to_another_disk):
        old, self.root = self.root, Path(f"photos {next(self.serial)}")
        if to_another_disk and self.is_known:
            shutil.copytree(old, self.root)
            shutil.rmtree(old)
        else:
            old.rename(self.root)
        self.is_current = False

    @precondition(lambda self: len(self.pictures()) > 1)
    @rule(pick=PICKS)
    def delete(self, pick):
        self.pick(pick).unlink()
        self.moved()

    @rule(name=NAMES)
    def add(self, name):
        if not (self.root / name).exists() and (number := next(self.numbers)) < 27:
            save(self.root / name, number)
            self.moved()

    def count_of(self, text):
        files = (path for path in Path().rglob("*.*") if path.is_file())
        visible = (path for path in files if not any(part[0] == "." for part in path.parts))
        return sum(
            text.encode() in path.read_bytes() for path in visible if path.parts[0] != "index"
        )

    @invariant()
    def no_text_is_lost(self):
        assert all(self.count_of(text) for text in self.latest.values())

    @invariant()
    def each_picture_has_its_own_text(self):
        """Asked of a copy of the catalog, so that the next step still meets all the changes."""
        files = list(self.root.glob(".parascribe/*"))
        contents = [path.read_bytes() for path in files]
        with Collection(self.root) as photos:
            for picture in photos.scan():
                if (text := photos.text(picture)) or number_of(photos.path(picture)) in self.latest:
                    self.check(photos.path(picture), text.paragraph)
        for path, content in zip(files, contents, strict=True):
            path.write_bytes(content)


TestHistory = History.TestCase
TestHistory.settings = settings(
    max_examples=int(os.environ.get("HISTORIES", 12)),
    stateful_step_count=16,
    phases=[Phase.generate],
)
