"""The ZIP archive around a Word, PowerPoint or EPUB file."""

import copy
import posixpath
import shutil
import zipfile
from abc import abstractmethod
from collections.abc import Mapping
from typing import BinaryIO, TypeAlias

from lxml import etree

from parascribe.core.errors import ParascribeError, reason
from parascribe.core.files import MAX_UNPACKED_BYTES
from parascribe.documents.addresses import (
    MAX_PICTURE_BYTES,
    TOO_LARGE,
    data_of,
    is_data,
    local_path,
    spellings,
)
from parascribe.documents.base import Document, Unavailable

MAX_PART_BYTES = 100_000_000  # of one that is parsed
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"

Element: TypeAlias = etree._Element


class Package:
    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self._archive = zipfile.ZipFile(path)
        except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
            with open(path, "rb") as file:  # noqa: PTH123
                is_locked = file.read(4) == _COMPOUND_FILE
            cause = "has a password, or is in Office's old format" if is_locked else None
            raise ParascribeError(
                f"{path}: {cause or 'damaged, or not what its name says'}"
            ) from error
        members = self._archive.infolist()
        self._members = {member.filename.lower(): member for member in members}
        self._members |= {member.filename: member for member in members}
        # zipfile never unpacks more than a member's stated size, so the sum can be trusted.
        if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
            self.close()
            raise ParascribeError(f"{path}: over {MAX_UNPACKED_BYTES // 10**6:,} MB when unpacked")

    def close(self) -> None:
        self._archive.close()

    def member(self, name: str) -> zipfile.ZipInfo | None:
        names = (*spellings(name), name.lower())
        return next(filter(None, map(self._members.get, names)), None)

    def read(self, name: str, limit: int = MAX_PART_BYTES) -> bytes:
        if (member := self.member(name)) is None:
            raise ParascribeError(f"{self.path}: damaged, or not what its name says (no {name})")
        if member.file_size > limit:
            raise ParascribeError(f"{self.path}: {name} is over {limit // 10**6} MB when unpacked")
        try:
            with self._archive.open(member) as file:
                return file.read(member.file_size + 1)  # with no size, it would inflate it all
        except Exception as error:  # each method of compression has its own ways to fail
            raise ParascribeError(f"{self.path}: {name} is damaged ({reason(error)})") from error

    def xml(self, name: str) -> Element:
        parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)
        try:
            return etree.fromstring(self.read(name), parser)
        except etree.XMLSyntaxError as error:
            raise ParascribeError(f"{self.path}: {name} is damaged ({error.msg})") from error

    def resolve(self, part: str, address: str) -> str:
        """The name of the member that `part` means by `address`."""
        folder = posixpath.dirname(part)
        names = [
            posixpath.normpath(posixpath.join(folder, path)).lstrip("/")
            for path in (local_path(address), address)  # Office keeps percent signs in names
        ]
        return next((found.filename for found in map(self.member, names) if found), names[0])

    def fetch(self, part: str, address: str) -> bytes:
        if is_data(address):
            return data_of(address)
        if (member := self.member(self.resolve(part, address))) is None:
            raise Unavailable("the picture is not in the file")
        if member.file_size > MAX_PICTURE_BYTES:
            raise Unavailable(TOO_LARGE)
        return self.read(member.filename, MAX_PICTURE_BYTES)

    def write(self, file: BinaryIO, changed: Mapping[str, bytes]) -> None:
        """Every member in its order, with its date and its method of compression."""
        if self.member("_xmlsignatures/origin.sigs") or self.member("META-INF/signatures.xml"):
            raise ParascribeError(f"{self.path}: is signed, and a change would void the signature")
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = self._archive.comment
            for member in self._archive.infolist():
                if member.filename in changed:
                    archive.writestr(copy.copy(member), changed[member.filename])
                    continue
                try:
                    with (
                        self._archive.open(member) as old,
                        archive.open(copy.copy(member), "w") as new,
                    ):
                        shutil.copyfileobj(old, new)
                except OSError:
                    raise
                except Exception as error:
                    problem = f"{member.filename} is damaged ({reason(error)})"
                    raise ParascribeError(f"{self.path}: {problem}") from error


class PackagedDocument(Document):
    def __init__(self, package: Package) -> None:
        self.package = package

    @abstractmethod
    def _changed_parts(self) -> Mapping[str, bytes]: ...

    def write(self, file: BinaryIO) -> None:
        self.package.write(file, self._changed_parts())

    def close(self) -> None:
        self.package.close()
