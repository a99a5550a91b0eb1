import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from parascribe import Description, ParascribeError, Sentence
from parascribe.collection.sidecars import Sidecars
from parascribe.collection.xmp import RDF, Packet

TEXT = 'Tom & "Zoë" <b>sit</b>.'
EXISTING = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><!-- keep me -->
<r:Description r:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"
  xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:description><r:Alt><r:li xml:lang="x-default">Mine</r:li><r:li xml:lang="de">Meins</r:li>
</r:Alt></dc:description></r:Description></r:RDF></x:xmpmeta>"""


@pytest.fixture
def photo(tmp_path):
    (tmp_path / "photo.jpg").touch()
    return Description(str(tmp_path / "photo.jpg"), (Sentence(TEXT), Sentence("Long" * 70 + ".")))


def read_back(path):
    if not shutil.which("exiftool"):
        pytest.skip("needs exiftool")
    return json.loads(
        subprocess.run(["exiftool", "-json", path], capture_output=True, check=True).stdout
    )[0]


def test_a_new_sidecar_has_all_three_fields(photo):
    Sidecars("xmp").write(photo)
    tags = read_back(photo.image + ".xmp")
    assert tags["Description"] == tags["ExtDescrAccessibility"] == photo.paragraph
    assert tags["AltTextAccessibility"] == TEXT and "Warning" not in tags


def test_only_empty_fields_are_filled_unless_told(photo, tmp_path):
    (file := tmp_path / "photo.xmp").write_text(EXISTING)
    Sidecars("adobe-xmp").write(photo)
    tags = read_back(file)
    assert (tags["Description"], tags["AltTextAccessibility"], tags["Rating"]) == ("Mine", TEXT, 4)
    assert Sidecars("adobe-xmp").is_kept(photo.image)
    Sidecars("adobe-xmp", overwrite=True).write(photo)
    tags = read_back(file)
    assert (tags["Description"], tags["Description-de"], tags["Rating"]) == (
        photo.paragraph,
        "Meins",
        4,
    )
    assert "<!-- keep me -->" in file.read_text()


def overwritten(content):
    packet = Packet(content.encode())
    packet.fill(TEXT, TEXT, overwrite=True)
    return ElementTree.fromstring(packet.content())


def test_line_breaks_in_other_fields_stay():
    content = EXISTING.replace('xmp:Rating="4"', 'label="a&#xA;b&#x9;c"').replace(
        "Meins", "d&#xD;e"
    )
    tree = overwritten(content)
    assert tree.find(".//*[@label]").get("label") == "a\nb\tc" and "d\re" in tree.itertext()


def test_a_translation_keeps_a_prefix_that_its_old_parent_declared():
    content = EXISTING.replace("<r:Alt>", f'<r:Alt xmlns:q="{RDF}">').replace("r:li", "q:li")
    assert "Meins" in [item.text for item in overwritten(content).iter(f"{{{RDF}}}li")]


def test_a_raw_files_sidecar_is_not_taken(photo, tmp_path):
    (tmp_path / "photo.CR2").touch()
    assert Sidecars("adobe-xmp").path(photo.image).name == "photo.jpg.xmp"


@pytest.mark.parametrize(
    "content",
    [
        EXISTING[:200],
        "<notes/>",
        '<!DOCTYPE x [<!ENTITY a "b">]>' + EXISTING,
        EXISTING.replace("Mine", "<a>" * 600 + "</a>" * 600),
    ],
    ids=["cut off", "other XML", "entities", "deep"],
)
def test_what_is_not_xmp_is_left_alone(photo, tmp_path, content):
    (file := tmp_path / "photo.jpg.xmp").write_text(content)
    with pytest.raises(ParascribeError, match=r"photo\.jpg\.xmp: left as it is"):
        Sidecars("xmp", overwrite=True).write(photo)
    assert file.read_text() == content


@pytest.mark.parametrize("kind", ["txt", "xmp"])
def test_an_unsure_picture_gets_no_sidecar(photo, tmp_path, kind):
    Sidecars(kind).write(Description(photo.image, ()))
    assert [path.name for path in tmp_path.iterdir()] == ["photo.jpg"]
