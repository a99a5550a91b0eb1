"""Sidecars and metadata inside pictures, written and read back by ExifTool."""

import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image, ImageCms
from PIL.PngImagePlugin import PngInfo
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from stand_ins import StandIn, draft, exiftool, numbered, save, table, tag, tags

from parascribe import Description, Sentence
from parascribe.collection import exiftool as embedding
from parascribe.collection.embedded import DESCRIPTION, is_boilerplate, read_embedded
from parascribe.collection.identity import picture_id
from parascribe.collection.xmp import RDF, Packet

TEXT = 'Tom & "Zoë" <b>sit</b>.'
EXISTING = """<x:xmpmeta xmlns:x="adobe:ns:meta/">
<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><!-- keep me -->
<r:Description r:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"
  xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:description><r:Alt><r:li xml:lang="x-default">Mine</r:li><r:li xml:lang="de">Meins</r:li>
</r:Alt></dc:description></r:Description></r:RDF></x:xmpmeta>"""
SIDECARS = ("describe", "p", "--sidecar", "xmp", "-o", "o.csv")
FIELDS = ("Description", "AltTextAccessibility", "ExtDescrAccessibility")


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("os.fsync", lambda _: None)
    Path("p").mkdir()
    return StandIn().install(monkeypatch)


def names():
    return sorted(path.name for path in Path("p").glob("[!.]*"))


def test_the_extended_description_continues_the_alt_text(run):
    save("p/a.jpg", 1)
    run(*SIDECARS)
    found = tags("p/a.jpg.xmp", "-validate", "-all")
    assert [found[name] for name in FIELDS] == [draft(1), "Picture 1.", "Model one saw it."]
    assert (found["Subject"], found["TextAuthor"], found["Validate"]) == (
        ["number 1", "by one"],
        "one 1",
        "OK",
    )


def test_only_our_keywords_pass_for_a_standard_tag(run):
    tag(save("p/a.jpg", 1), "XMP:Rating=5")
    run(*SIDECARS)
    ours = {name.split(":")[1] for name in tags("p/a.jpg.xmp", "-G1") if "parascribe" in name}
    standard = subprocess.check_output(["exiftool", "-list"], text=True)  # before it learns ours
    assert len(ours) == 8 and ours & set(standard.split()) == {"Keywords"}


def test_a_sidecar_carries_over_what_the_file_holds_and_follows_it(run):
    own = "XMP:Description=Anna", "XMP:Description-de=Änne", "XMP:Subject=well", "XMP:Rating=5"
    own += ("XMP:ExtDescrAccessibility=She is seven.",)
    more = "IPTC:Keywords=1987", "IPTC:City=Ulm", "EXIF:Copyright=Zoë", "XMP:RegionName=Anna"
    tag(save("p/a.jpg", 1), *own, *more, "XMP:Orientation#=6")
    before = Path("p/a.jpg").read_bytes()
    run(*SIDECARS)
    found = tags("p/a.jpg.xmp")
    expected = {"Description": "Anna", "Description-de": "Änne", "Rating": 5, "Rights": "Zoë"}
    expected |= {"City": "Ulm", "RegionName": "Anna", "AltTextAccessibility": "Picture 1."}
    expected |= {"ExtDescrAccessibility": "She is seven."}
    assert expected.items() <= found.items() and "Orientation" not in found
    assert found["Subject"] == found["Keywords"] == ["well", 1987, "number 1", "by one"]
    assert Path("p/a.jpg").read_bytes() == before and table("o.csv")[0]["author"] == "person"
    tag("p/a.jpg", "XMP:Description=Berta", "XMP:Rating=2", "IPTC:City=Bonn")
    tag("p/a.jpg.xmp", "XMP:City=Kiel", "XMP:Subject-=number 1", "XMP:Subject-=well")
    assert "0 described" in run(*SIDECARS).err
    run(*SIDECARS, "--overwrite")
    found = tags("p/a.jpg.xmp")
    assert (found["Description"], found["Rating"], found["City"]) == ("Berta", 2, "Kiel")
    assert found["Subject"] == found["Keywords"] == [1987, "by one"]


@pytest.mark.parametrize(
    ("name", "field"),
    [
        *[(f"a.{kind}", "XMP:Description") for kind in ("png", "webp", "tif", "gif", "avif")],
        *[(f"a.{kind}", "IPTC:Caption-Abstract") for kind in ("jpg", "tif", "png")],
        *[(f"a.{kind}", "EXIF:ImageDescription") for kind in ("jpg", "tif", "webp")],
        ("a.jpg", "EXIF:XPComment"),
        ("a.jpg", "EXIF:UserComment"),
        ("a.png", "PNG:Description"),
    ],
)
def test_a_caption_is_found_without_exiftool_and_makes_no_new_picture(
    run, monkeypatch, name, field
):
    before = picture_id(path := str(save(f"p/{name}", 1)))
    tag(path, f"{field}=Zoë at the well")
    monkeypatch.setenv("PATH", "")
    run(*SIDECARS)
    assert Packet(Path(f"{path}.xmp").read_bytes()).text(DESCRIPTION) == "Zoë at the well"
    assert picture_id(path) == before != picture_id(str(save(f"other{name}", 2)))


def test_a_cameras_boilerplate_is_no_caption(run):
    tag(
        save("p/a.jpg", 1), "ImageDescription=OLYMPUS DIGITAL CAMERA   ", "XMP:Description=SONY DSC"
    )
    run(*SIDECARS)
    found = tags("p/a.jpg.xmp")
    assert found["Description"] == found["ImageDescription"] == draft(1)
    cameras = ["KONICA MINOLTA DIGITAL CAMERA", r"DCIM\100GOPRO\GOPR0042.JPG", "oznor", "default"]
    assert all(
        map(is_boilerplate, [*cameras, "<Samsung i85, Samsung VLUU i85>", "Created with GIMP"])
    )
    assert not any(
        map(is_boilerplate, ["Mount Olympus", "Dav", "1987", "My first digital camera", "🎂"])
    )


@pytest.mark.parametrize("kind", ["xmp", "adobe-xmp"])
def test_an_existing_sidecar_is_used_and_its_caption_stays(run, kind):
    save("p/a.jpg", 1)
    Path("p/a.xmp").write_text(EXISTING)
    run("describe", "p", "--sidecar", kind, "--overwrite")
    found = tags("p/a.xmp")
    assert [found[name] for name in (*FIELDS[:2], "Description-de", "Rating")] == [
        "Mine",
        "Picture 1.",
        "Meins",
        4,
    ]
    assert names() == ["a.jpg", "a.xmp"] and "<!-- keep me -->" in Path("p/a.xmp").read_text()


def test_a_sidecar_of_the_other_name_begins_as_a_copy(run):
    save("p/a.jpg", 1)
    Path("p/a.jpg.xmp").write_text(EXISTING)
    run("describe", "p", "--sidecar", "adobe-xmp")
    assert {"Description": "Mine", "Rating": 4}.items() <= tags("p/a.xmp").items()


def save_raw(path, number):
    """A linear DNG."""
    directory = ImageFileDirectory_v2()
    directory[50706], directory.tagtype[50706] = b"\1\4\0\0", 1
    numbered(number).resize((96, 64)).save(path, "TIFF", tiffinfo=directory)
    rgb, linear = (b"\6\1\3\0\1\0\0\0" + value.to_bytes(2, "little") for value in (2, 34892))
    Path(path).write_bytes(Path(path).read_bytes().replace(rgb, linear))


@pytest.mark.parametrize("raw_first", [True, False])
@pytest.mark.parametrize("kind", ["xmp", "adobe-xmp"])
def test_a_raw_and_jpeg_pair_is_one_picture(run, model, kind, raw_first):
    pytest.importorskip("rawpy")
    command = "describe", "p", "--sidecar", kind, "-o", "o.csv", "--index", "index"
    save_raw("p/a.DNG", 1)
    before = picture_id("p/a.DNG")
    tag("p/a.DNG", "XMP:Description=Anna", "XMP:Rating=3")
    assert picture_id("p/a.DNG") == before
    if raw_first:
        run(*command)
    save("p/a.jpg", 1)
    assert run(*command).err.endswith("0 missing, 0 failed\n") and len(model.described) == 1
    assert [(row["image"], row["paragraph"]) for row in table("o.csv")] == [("p/a.jpg", "Anna")]
    sidecars = ["a.DNG.xmp", "a.jpg.xmp"] if kind == "xmp" else ["a.xmp"]
    assert [name for name in names() if name.endswith("xmp")] == sidecars
    assert {"Description": "Anna", "Rating": 3}.items() <= tags(f"p/{sidecars[0]}").items()
    assert "1 unchanged, 0 moved, 0 missing, 0 forgotten" in run(*command).err


@pytest.mark.parametrize("suffix", ["jpg", "tif", "png", "webp"])
def test_embedding_changes_nothing_else(run, model, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    path = save(f"p/-é %d.{suffix}", 1, icc_profile=profile)
    tag(path, "Artist=Zoë", "GPSLatitude=48", "XMP:Subject=well", "XMP:Title-de=Brunnen")
    path.chmod(0o440)
    before, pixels, status = tags(path, "-G1"), np.array(Image.open(path)), path.stat()
    Path(path.with_suffix(".txt")).write_text(mine := f"{TEXT}\n$1 @x \\n 猫🐈.")
    assert run("describe", "p", "--embed").status == 0
    after = tags(path, "-G1")
    assert (after["XMP-dc:Description"], after["XMP-iptcCore:AltTextAccessibility"]) == (mine, TEXT)
    assert all(
        key.startswith("System") or "Offset" in key for key in before if before[key] != after[key]
    )
    assert (np.array(Image.open(path)) == pixels).all() and len(names()) == 2
    assert (path.stat().st_mode, path.stat().st_mtime_ns) == (status.st_mode, status.st_mtime_ns)
    content = path.read_bytes()
    assert "1 kept" in run("describe", "p", "--embed", "--overwrite").err
    assert path.read_bytes() == content


def test_embedded_text_is_renewed_only_if_it_is_ours(run, model):
    tag(save("p/a.jpg", 1), "IPTC:Caption-Abstract=Anna", "IPTC:Keywords=well")
    save("p/b.jpg", 2)
    save("p/c.tif", 3, big_tiff=True)
    run("describe", "p", "--embed", "--index", "index")
    shutil.rmtree("p/.parascribe")
    assert "3 kept" in run("describe", "p", "--embed", "--index", "index").err
    run("describe", "p", "--embed", "--overwrite", "--model", "two")
    a, b, c = map(tags, ["p/a.jpg", "p/b.jpg", "p/c.tif.xmp"])
    assert [own["Description"] for own in (a, b, c)] == ["Anna", draft(2, "two"), draft(3, "two")]
    assert a["Subject"] == ["well", "number 1", "by two"] and len(model.encoded) == 3


@pytest.mark.parametrize("target", ["--embed", "--sidecar=xmp"])
def test_a_draft_that_a_photo_manager_copies_to_iptc_and_exif_stays_a_draft(run, target):
    save("p/a.jpg", 1)
    run(*(command := ("describe", "p", target, "-o", "o.csv")))
    copies = (f"{name}={draft(1)}" for name in ("Caption-Abstract", "EXIF:ImageDescription"))
    tag("p/a.jpg", *copies, *(f"IPTC:Keywords={word}" for word in ("by one", "well")))
    run(*command, "--overwrite", "--model", "two")
    (row,) = table("o.csv")
    assert (row["author"], row["keywords"]) == ("two 1", "well; number 1; by two")
    found = tags("p/a.jpg" if target == "--embed" else "p/a.jpg.xmp")
    assert found["Description"] == draft(1, "two") and "well" in found["Keywords"]


def test_embedding_keeps_a_long_packet_and_what_follows_the_picture(run):
    tag(path := save("p/a.jpg", 1), "XMP-GDepth:Confidence=" + "ab" * 40_000)
    path.write_bytes(path.read_bytes() + (video := b"\0\0\0\x18ftypmp42" + bytes(range(256))))
    before = exiftool("-b", "-a", "-Confidence", path)
    assert run("describe", "p", "--embed").status == 0 and path.read_bytes().endswith(video)
    assert exiftool("-b", "-a", "-Confidence", path) == before and len(before) > 50_000


def test_a_picture_stays_as_it_was_unless_the_copy_is_right(run, monkeypatch):
    exiftool("-ver")
    before = save("p/a.jpg", 1).read_bytes()
    monkeypatch.setattr(embedding, "picture_id", lambda _: "another")
    outcome = run("describe", "p", "--embed")
    assert outcome.status == 1 and "a.jpg: left as it is" in outcome.err
    monkeypatch.setenv("PATH", "")
    outcome = run("describe", "p", "--embed")
    assert outcome.status == 2 and "needs ExifTool" in outcome.err
    assert Path("p/a.jpg").read_bytes() == before and len(list(Path("p").iterdir())) == 2


def rewritten(content):
    packet = Packet(content.encode())
    packet.set_text(DESCRIPTION, TEXT)
    return ElementTree.fromstring(packet.content())


def test_line_breaks_in_other_fields_stay():
    content = EXISTING.replace('xmp:Rating="4"', 'label="a&#xA;b&#x9;c"').replace(
        "Meins", "d&#xD;e"
    )
    tree = rewritten(content)
    assert tree.find(".//*[@label]").get("label") == "a\nb\tc" and "d\re" in tree.itertext()


def test_a_translation_keeps_a_prefix_that_its_old_parent_declared():
    content = EXISTING.replace("<r:Alt>", f'<r:Alt xmlns:q="{RDF}">').replace("r:li", "q:li")
    assert "Meins" in [item.text for item in rewritten(content).iter(f"{{{RDF}}}li")]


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
def test_what_is_not_xmp_is_left_alone(run, content):
    save("p/a.jpg", 1)
    Path("p/a.jpg.xmp").write_text(content)
    outcome = run(*SIDECARS, "--overwrite")
    assert outcome.status == 1 and outcome.err.count("a.jpg.xmp: left as it is") == 1
    assert Path("p/a.jpg.xmp").read_text() == content


def test_a_picture_whose_own_xmp_is_damaged_gets_no_sidecar_to_hide_it(run):
    save("p/a.jpg", 1, xmp=EXISTING[:300].encode())
    assert "its own XMP is not valid" in run(*SIDECARS).err and names() == ["a.jpg"]


@pytest.mark.parametrize("kind", ["txt", "xmp"])
def test_an_unsure_picture_gets_no_sidecar_and_is_not_tried_again(run, model, monkeypatch, kind):
    save("p/a.jpg", 1)
    monkeypatch.setattr(model, "description", lambda case: Description(case.name, (), author="m"))
    for _ in range(2):
        run("describe", "p", "--sidecar", kind)
    assert names() == model.described == ["a.jpg"]


def test_a_doubtful_opening_is_no_alt_text(run, model, monkeypatch):
    save("p/a.jpg", 1)
    sentences = Sentence("A cow.", 0.2, doubtful=True), Sentence("It is brown.", 0.9)
    monkeypatch.setattr(model, "description", lambda case: Description(case.name, sentences))
    run(*SIDECARS)
    assert [tags("p/a.jpg.xmp").get(name) for name in FIELDS[1:]] == [None, "A cow. It is brown."]


def test_text_after_a_pngs_pixels_is_found():
    (text := PngInfo()).add_text("Description", "Anna")
    early = save("a.png", 1, pnginfo=text).read_bytes()
    start, end = early.index(b"tEXt") - 4, early.index(b"IDAT") - 4
    Path("b.png").write_bytes(early[:start] + early[end:-12] + early[start:end] + early[-12:])
    assert read_embedded("b.png").captions == ["Anna"] and picture_id("b.png") == picture_id(
        "a.png"
    )
