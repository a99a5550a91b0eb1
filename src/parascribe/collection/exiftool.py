"""Writing XMP fields into a picture. ExifTool does it, as a program of its own."""

import os
import re
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from parascribe.collection.embedded import SUBJECT, read_embedded
from parascribe.collection.fields import KEYWORDS, OFFERED, TEXTS
from parascribe.collection.identity import picture_id, stamp_of
from parascribe.collection.xmp import NAMESPACES, Packet
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.files import replacing

FORMATS = ("JPEG", "MPO", "TIFF", "PNG", "WEBP")  # MPO is a JPEG with a preview or a gain map
_CONFIG = Path(__file__).with_name("exiftool.config")
_GROUPS = {uri: prefix.replace("Iptc4xmp", "iptc") for prefix, uri in NAMESPACES.items()}


def find_exiftool() -> str:
    if (program := shutil.which("exiftool")) is None:
        raise UsageError(
            "--embed needs ExifTool: `apt install libimage-exiftool-perl`, "
            "`brew install exiftool`, or see exiftool.org"
        )
    return program


def embed(path: Path, packet: Packet, picture: str, stamp: str) -> None:
    """Write the properties that were changed in `packet`, if the file still has this stamp.

    The copy replaces the picture only once its image data and its new fields have been read back.
    """
    with tempfile.TemporaryDirectory() as scratch, replacing(path) as partial:
        # In a file, since a command line is short on Windows. The picture's name is never in it.
        arguments = Path(scratch, "arguments")
        arguments.write_text("\n".join(_assignments(packet)), "ascii")
        command = [find_exiftool(), "-config", str(_CONFIG), "-E", "-@", str(arguments)]
        command += ["-o", "-", "-"]
        with (
            path.open("rb") as source,
            partial.open("wb") as copy,
            Path(scratch, "errors").open("w+", errors="replace") as errors,
            subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE, stderr=errors) as tool,
        ):
            assert tool.stdout is not None
            shutil.copyfileobj(tool.stdout, copy)
            failed = tool.wait()
            errors.seek(0)
            said = (errors.read().strip().splitlines() or ["no reason"])[-1].removesuffix(" - -")
        if failed:
            raise ParascribeError(f"{path}: left as it is, since ExifTool says: {said}")
        written = read_embedded(str(partial)).packet()
        if picture_id(str(partial)) != picture or any(
            written.text(key).split() != packet.text(key).split() for key in packet.changed
        ):
            raise ParascribeError(
                f"{path}: left as it is, since ExifTool's copy was wrong ({said})"
            )
        if stamp_of(path.name, status := path.stat()) != stamp:
            raise ParascribeError(f"{path}: left as it is, since it was changed meanwhile")
        with suppress(OSError, AttributeError):  # Windows has no chown
            os.chown(partial, status.st_uid, status.st_gid)
        with suppress(OSError):
            shutil.copystat(path, partial)  # for many scans the file's date is the only one
            partial.chmod(status.st_mode | stat.S_IWUSR)  # until it has been flushed


def _assignments(packet: Packet) -> Iterator[str]:
    for key in sorted(packet.changed):
        tag = f"-XMP-{_GROUPS[key.namespace]}:{key.name}" + "-x-default" * (key in TEXTS.values())
        values = packet.items(key) if key in (SUBJECT, KEYWORDS, OFFERED) else [packet.text(key)]
        for value in values or [""]:
            yield f"{tag}=" + re.sub(r"[^ -~]|[&<>]", lambda found: f"&#{ord(found[0])};", value)
