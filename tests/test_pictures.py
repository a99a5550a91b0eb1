import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from pillow_heif import register_heif_opener
from toys import EXAMPLES

from parascribe import ParascribeError
from parascribe.data.folders import Walk
from parascribe.data.pictures import load_picture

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
    for name in ["B.JPG", "sub/é.png", ".hidden.jpg", "._B.JPG", "notes.txt", "raw.CR2", "x.bin"]:
        (tmp_path / name).write_bytes(b"x")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    walk = Walk()
    assert list(walk.pictures([tmp_path])) == [str(tmp_path / "B.JPG"), str(tmp_path / "sub/é.png")]
    assert walk.unreadable_formats == [str(tmp_path / "raw.CR2")]
