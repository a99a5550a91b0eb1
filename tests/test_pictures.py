import io
import os
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms
from pillow_heif import register_heif_opener
from toys import EXAMPLES

from parascribe import ParascribeError
from parascribe.data import folders
from parascribe.data.folders import Walk
from parascribe.data.pictures import load_picture, loader_key

register_heif_opener()
FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF"]
PHOTO = Image.open(EXAMPLES / "coffee.jpg").resize((192, 128))


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def distance(ours, theirs):
    return np.abs(np.asarray(ours, float) - np.asarray(theirs.convert("RGB"), float)).mean()


@pytest.mark.parametrize("format", FORMATS)
def test_reads_by_content_not_name(tmp_path, format):
    (tmp_path / "photo.dat").write_bytes(saved(PHOTO, format))
    assert distance(load_picture(tmp_path / "photo.dat"), PHOTO) < 6
    assert list(Walk().pictures([tmp_path])) == [str(tmp_path / "photo.dat")]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_turns_the_picture_upright_once(format):
    exif = Image.Exif()
    exif[274] = 6
    content = saved(PHOTO.rotate(90, expand=True), format, exif=exif.tobytes())
    assert distance(load_picture(content), PHOTO) < 6


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_odd_exif_does_not_spoil_a_whole_picture(format):
    turned, resolution_as_text = (274, 3, 1, b"\6"), (282, 2, 3, b"72")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (turned, resolution_as_text))
    exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4)
    assert (
        distance(load_picture(saved(PHOTO.rotate(90, expand=True), format, exif=exif)), PHOTO) < 6
    )
    assert distance(load_picture(saved(PHOTO, format, exif=b"Exif\0\0not TIFF")), PHOTO) < 6


@pytest.mark.parametrize(("format", "top"), [("PNG", 65535), ("TIFF", 65535), ("PNG", 4095)])
def test_scales_deep_grey(format, top):
    deep = (np.asarray(PHOTO.convert("L")) / 255 * top).astype(np.uint16)
    assert distance(load_picture(saved(Image.fromarray(deep), format)), PHOTO.convert("L")) < 1


def test_scales_floating_point_grey():
    image = Image.fromarray(np.asarray(PHOTO.convert("L"), np.float32) / 255)
    assert distance(load_picture(saved(image, "TIFF")), PHOTO.convert("L")) < 1


@pytest.mark.parametrize(
    "content",
    [
        saved(Image.new("RGBA", (8, 8)), "PNG"),
        saved(Image.new("LA", (8, 8)), "PNG"),
        saved(Image.new("P", (8, 8)), "GIF", transparency=0),
        saved(Image.new("RGB", (8, 8)), "PNG", transparency=(0, 0, 0)),
    ],
    ids=["RGBA", "LA", "palette", "colour key"],
)
def test_transparency_lies_over_white(content):
    assert load_picture(content, 4).getpixel((1, 1)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("mode", "format"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("L", "JPEG"), ("1", "PNG")],
)
def test_converts_other_modes(mode, format):
    image = PHOTO.convert(mode)
    assert distance(load_picture(saved(image, format)), image) < 6


def test_large_jpeg_is_decoded_small(monkeypatch):
    content, sizes, resize = saved(PHOTO.resize((4000, 3000)), "JPEG"), [], Image.Image.resize
    monkeypatch.setattr(
        Image.Image, "resize", lambda s, *a, **k: sizes.append(s.size) or resize(s, *a, **k)
    )
    assert load_picture(content, 224).size == (224, 224)
    assert sizes == [(500, 375)]


@pytest.mark.parametrize("format", FORMATS)
def test_cut_off_file_is_named(tmp_path, format):
    content = saved(PHOTO, format)
    (tmp_path / "cut.jpg").write_bytes(content[: len(content) // 2])
    with pytest.raises(ParascribeError, match=r"cut\.jpg: .*cut.off"):
        load_picture(tmp_path / "cut.jpg", 32)


def test_admits_200_megapixels_and_leaves_pillows_limit_alone():
    before = Image.MAX_IMAGE_PIXELS
    assert (
        load_picture(saved(Image.new("L", (16320, 12240), 90), "JPEG"), 32).getpixel((0, 0))[0]
        == 90
    )
    assert before == Image.MAX_IMAGE_PIXELS


@pytest.mark.parametrize("side", [16_000, 100_000])
def test_refuses_too_many_pixels_from_the_header(side):
    content = bytearray(saved(PHOTO, "PNG"))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(ParascribeError, match="over the limit of 250 megapixels"):
        load_picture(bytes(content))


def test_walk_passes_over_what_is_not_a_picture(tmp_path):
    (tmp_path / "sub").mkdir()
    for name in ["B.JPG", "sub/é.png", ".hidden.jpg", "._B.JPG", "notes.txt", "x.PSD", "x.bin"]:
        (tmp_path / name).write_bytes(b"x")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    walk = Walk()
    assert list(walk.pictures([tmp_path])) == [str(tmp_path / "B.JPG"), str(tmp_path / "sub/é.png")]
    assert walk.unreadable_formats == [str(tmp_path / "x.PSD")]


def tree(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"x")


def walked(root, exclude=()):
    return [os.path.relpath(p, root).replace(os.sep, "/") for p in Walk(exclude).pictures([root])]


def test_walk_leaves_other_programs_folders_alone_unless_they_are_named(tmp_path):
    theirs = [
        "a/@eaDir/b.jpg",
        "$Recycle.Bin",
        "#recycle",
        "My.photoslibrary/x",
        "C Previews.lrdata",
    ]
    tree(
        tmp_path, [f"{folder}/t.jpg" for folder in (*theirs, "a", "a/thumbs", "thumbs", "library")]
    )
    tree(tmp_path, ["thumbs/.immich", "library/.immich", "storage/.ppstorage", "storage/t.jpg"])
    assert walked(tmp_path) == ["a/t.jpg", "a/thumbs/t.jpg", "library/t.jpg"]
    assert walked(tmp_path / "#recycle") == walked(tmp_path / "thumbs") == ["t.jpg"]


@pytest.mark.parametrize(
    ("glob", "gone"),
    [
        ("*.png", ["B.PNG"]),
        ("raw", ["2023/raw/a.jpg", "raw/a.jpg"]),
        ("raw/", ["2023/raw/a.jpg", "raw/a.jpg"]),
        ("2023/raw", ["2023/raw/a.jpg"]),
        ("**/raw/*", ["2023/raw/a.jpg", "raw/a.jpg"]),
        ("2023/**/c.jpg", ["2023/c.jpg"]),
        ("raw/photos/2023/*.jpg", ["2023/c.jpg", "2023/raw/a.jpg"]),
        ("[Été]", ["[E\u0301te\u0301]/a.jpg"]),
        ("2*.jpg", []),
    ],
)
def test_walk_excludes_by_name_or_by_path(tmp_path, monkeypatch, glob, gone):
    names = ["2023/c.jpg", "2023/raw/a.jpg", "B.PNG", "[E\u0301te\u0301]/a.jpg", "raw/a.jpg"]
    tree(tmp_path / "raw/photos", names)
    monkeypatch.chdir(tmp_path)
    assert walked("raw/photos", [glob]) == [name for name in names if name not in gone]


def test_walk_needs_no_inodes(tmp_path, monkeypatch):
    tree(tmp_path, ["a/1.jpg", "b/c/2.jpg"])
    (tmp_path / "b/loop").symlink_to(tmp_path)
    stat = os.stat
    monkeypatch.setattr(
        os, "stat", lambda *a, **k: os.stat_result([(s := stat(*a, **k))[0], 0, *s[2:]])
    )
    assert walked(tmp_path) == ["a/1.jpg", "b/c/2.jpg"]


def icc_profile(gamma, primaries=None):
    """A display profile: grey, or RGB with these XYZ primaries."""

    def xyz(values):
        return b"XYZ \0\0\0\0" + struct.pack(">3i", *(round(v * 65536) for v in values))

    curve = b"curv\0\0\0\0" + struct.pack(">IHH", 1, round(gamma * 256), 0)
    tags = {"wtpt": xyz([0.9642, 1, 0.8249])}
    for channel, primary in zip("rgb", primaries or [], strict=False):
        tags |= {f"{channel}XYZ": xyz(primary), f"{channel}TRC": curve}
    tags |= {} if primaries else {"kTRC": curve}
    start, table, body = 132 + 12 * len(tags), b"", b""
    for name, value in tags.items():
        table += struct.pack(">4sII", name.encode(), start + len(body), len(value))
        body += value
    space = b"RGB " if primaries else b"GRAY"
    header = struct.pack(
        ">I4xI4s4s4s12x4s", start + len(body), 2 << 24, b"mntr", space, b"XYZ ", b"acsp"
    )
    return header.ljust(128, b"\0") + struct.pack(">I", len(tags)) + table + body


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
ADOBE = icc_profile(
    2.2, [(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)]
)
IN_ADOBE = ImageCms.profileToProfile(PHOTO, SRGB, io.BytesIO(ADOBE))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_profile_gives_srgb(format):
    quality = {} if format == "TIFF" else {"quality": 95}
    loaded = load_picture(saved(IN_ADOBE, format, icc_profile=ADOBE, **quality))
    assert distance(loaded, PHOTO) < 4 < distance(IN_ADOBE, PHOTO)
    assert "icc_profile" not in loaded.info


def test_a_camera_may_name_adobe_rgb_without_its_profile():
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    content = saved(IN_ADOBE, "PNG", exif=exif.tobytes(), icc_profile=None)
    assert distance(load_picture(content), PHOTO) < 1.5


@pytest.mark.parametrize("mode", ["L", "LA"])
def test_a_grey_profile_counts_too(mode):
    content = saved(Image.new("L", (8, 8), 55).convert(mode), "PNG", icc_profile=icc_profile(1))
    assert load_picture(content).getpixel((0, 0)) == pytest.approx((128,) * 3, abs=1)


@pytest.mark.parametrize("profile", [SRGB.tobytes(), b"junk", icc_profile(1)], ids=len)
def test_srgb_and_unusable_profiles_change_nothing(tmp_path, profile):
    PHOTO.save(tmp_path / "a.png", icc_profile=profile)
    assert distance(load_picture(tmp_path / "a.png"), PHOTO) == 0
    assert loader_key(tmp_path / "a.png") == {"loader": 1}


@pytest.mark.parametrize("side", [0, 16])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(options, side):
    content = saved(PHOTO, "JPEG", **options)
    for trailer in (b"", b"\0\0maker's data\xff\xd8\xff\xe1SEFT"):
        assert load_picture(content[:-2] + trailer, side) == load_picture(content, side)
    markers = [i for i in range(700, len(content) - 2) if content[i] == 255 and content[i + 1]]
    for end in (*markers, *range(700, len(content) - 40, 331)):
        with pytest.raises(ParascribeError, match=r"cut.off"):
            load_picture(content[:end], side)


def xmp(orientation, more=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-'
        'syntax-ns#"><r:Description xmlns:t="http://ns.adobe.com/tiff/1.0/" xmlns:p="http://ns.'
        f'adobe.com/photoshop/1.0/" {more}><t:Orientation>{orientation}</t:Orientation>'
        "</r:Description></r:RDF></x:xmpmeta>"
    )


@pytest.mark.parametrize("own", [1, 3, 6, 8])
@pytest.mark.parametrize("format", ["JPEG", "TIFF", "HEIF"])
def test_a_sidecars_orientation_replaces_the_files(tmp_path, format, own):
    exif = Image.Exif()
    exif[274] = own
    (path := tmp_path / "a.jpg").write_bytes(
        saved(PHOTO.rotate(90, expand=True), format, exif=exif.tobytes())
    )
    before = loader_key(path)
    (tmp_path / "a.jpg.xmp").write_text(xmp(6))
    assert distance(load_picture(path), PHOTO) < 6
    assert load_picture(path, 8).info == {"original_size": PHOTO.size}
    assert (loader_key(path) == before) == (own == 6)


def test_a_shared_sidecar_turns_only_its_own_picture(tmp_path):
    PHOTO.save(path := tmp_path / "a.jpg")
    sizes = []
    for name, content in [
        ("a.xmp", "<damaged"),
        ("a.xmp", xmp(6)),
        ("a.CR2", ""),
        ("a.xmp", xmp(6, 'p:SidecarForExtension="JPG"')),
        ("a.jpg.xmp", xmp(1)),
    ]:
        (tmp_path / name).write_text(content)
        sizes.append(load_picture(path).width)
    assert sizes == [192, 128, 192, 128, 192]


@pytest.mark.parametrize(("white", "stray"), [(1, 1.02), (1, -0.03), (1, 40), (255, 258), (3, 3)])
def test_floats_may_stray_beyond_their_range(white, stray):
    values = np.asarray(PHOTO.convert("L"), np.float32) / 255 * white
    values[0, :3] = stray
    assert distance(load_picture(saved(Image.fromarray(values), "TIFF")), PHOTO.convert("L")) < 1


@pytest.mark.parametrize(("kind", "white"), [(np.uint16, 65535), (np.float32, 1)])
def test_white_may_be_zero(kind, white):
    values = ((1 - np.asarray(PHOTO.convert("L")) / 255) * white).astype(kind)
    content = saved(Image.fromarray(values), "TIFF", tiffinfo={262: 0})
    assert distance(load_picture(content), PHOTO.convert("L")) < 1


def test_turns_an_uncompressed_grey_tiff(tmp_path):
    PHOTO.convert("L").rotate(90, expand=True).save(tmp_path / "a.tif", tiffinfo={274: 6})
    for picture in (tmp_path / "a.tif", Image.open(tmp_path / "a.tif")):
        assert distance(load_picture(picture), PHOTO.convert("L")) == 0


def dng(photo, preview, orientation=1):
    """As cameras lay it out: a JPEG preview first, and the RGGB mosaic in a directory below it."""
    light = (np.asarray(photo) / 255) ** 2.2 * 65535
    rows, columns = np.indices(light.shape[:2])
    mosaic = light[rows, columns, rows % 2 + columns % 2].astype("<u2").tobytes()
    content = bytearray(8)

    def add(data):
        content.extend(data + bytes(len(data) % 2))
        return len(content) - len(data) - len(data) % 2

    def directory(image, data, tags):
        tags |= {256: [image.width], 257: [image.height], 278: [image.height]}
        entries = b""
        for tag, value in sorted((tags | {273: [add(data)], 279: [len(data)]}).items()):
            kind = 1 if isinstance(value, bytes) else 10 if tag in (50721, 50728) else 4
            packed = value if kind == 1 else struct.pack(f"<{len(value)}i", *value)
            held = packed if len(packed) <= 4 else struct.pack("<I", add(packed))
            entries += struct.pack("<HHI4s", tag, kind, len(value) // (1 + (kind == 10)), held)
        return add(struct.pack("<H", len(entries) // 12) + entries + bytes(4))

    pattern = {33421: [2, 2], 33422: b"\0\1\1\2"}
    sensor = directory(
        photo, mosaic, {254: [0], 258: [16], 259: [1], 262: [32803], 277: [1], **pattern}
    )
    from_xyz = [3240, -1537, -499, -969, 1876, 42, 56, -204, 1057]  # the sensor sees in sRGB
    camera = {271: b"Toy\0", 272: b"One\0", 274: [orientation], 330: [sensor], 50706: b"\1\4\0\0"}
    camera[50721] = [part for value in from_xyz for part in (value, 1000)]
    camera[50728] = [1, 1] * 3  # white as shot
    layout = {254: [1], 258: [8, 8, 8], 259: [7], 262: [6], 277: [3]}
    first = directory(preview, saved(preview, "JPEG", quality=95), layout | camera)
    return b"II*\0" + struct.pack("<I", first) + bytes(content[8:])


@pytest.mark.parametrize(("orientation", "angle"), [(1, 0), (3, 180), (6, 90), (8, 270)])
def test_raw_is_upright_from_its_preview_or_from_its_sensor(tmp_path, orientation, angle):
    pytest.importorskip("rawpy")
    lying = PHOTO.rotate(angle, expand=True)
    content = dng(lying, lying.convert("L").convert("RGB").reduce(2), orientation)
    (tmp_path / "a.DNG").write_bytes(content)
    for picture in (*Walk().pictures([tmp_path]), content):
        assert distance(load_picture(picture, 32), PHOTO.convert("L").resize((32, 32))) < 3
        assert distance(load_picture(picture), PHOTO) < 14
        assert load_picture(picture, 32).info == {"original_size": PHOTO.size}
    (tmp_path / "a.xmp").write_text(xmp(1))
    assert distance(load_picture(tmp_path / "a.DNG"), lying) < 14


def test_damaged_raw_is_named_and_a_jpeg_by_that_name_is_read(tmp_path):
    pytest.importorskip("rawpy")
    for content in (dng(PHOTO, PHOTO)[:9000], b"junk"):
        (tmp_path / "a.nef").write_bytes(content)
        with pytest.raises(ParascribeError, match=r"a\.nef: a damaged or cut-off RAW"):
            load_picture(tmp_path / "a.nef")
    PHOTO.save(tmp_path / "a.nef", "JPEG")
    assert distance(load_picture(tmp_path / "a.nef"), PHOTO) < 6


def test_without_rawpy_one_line_says_what_to_install(tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    monkeypatch.setattr(folders, "_reads_raw", folders._reads_raw.__wrapped__)
    (tmp_path / "a.dng").write_bytes(dng(PHOTO, PHOTO))
    walk = Walk()
    assert not list(walk.pictures([tmp_path]))
    walk.report()
    assert len(caplog.messages) == 1 and "pip install rawpy" in caplog.text
    with pytest.raises(ParascribeError, match=r"a\.dng: camera RAW needs rawpy"):
        load_picture(tmp_path / "a.dng")


def test_a_heic_may_name_display_p3_without_its_profile():
    p3 = [(0.5151, 0.2412, -0.001), (0.292, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
    wide = ImageCms.profileToProfile(PHOTO, SRGB, io.BytesIO(icc_profile(2.2, p3)))
    wide.info.clear()
    named, unnamed = (
        load_picture(saved(wide, "HEIF", quality=95, color_primaries=code)) for code in (12, 1)
    )
    assert distance(named, PHOTO) < distance(unnamed, PHOTO) - 1
