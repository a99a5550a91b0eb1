"""Region features that another program computed: .npy or .npz per image, or a bottom-up TSV."""

import base64
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from parascribe.core.errors import ParascribeError, reason, some_of
from parascribe.core.files import reading
from parascribe.data.folders import Walk
from parascribe.data.formats import plain_id
from parascribe.data.locate import Names

_NPZ_KEYS = ("feat", "features", "x", "arr_0")


@dataclass(frozen=True, slots=True)
class FeatureFile:
    """Where one image's regions are: a whole file, or the TSV line at `offset`."""

    path: str
    offset: int | None = None
    image: str = ""

    def __str__(self) -> str:
        return f"{self.path}, image {self.image}" if self.image else self.path

    def load(self) -> np.ndarray:
        """Regions (R, D) in float32."""
        try:
            array = self._from_array_file() if self.offset is None else self._from_tsv()
        except Exception as error:  # NumPy passes on the errors of zipfile, zlib, ast and tokenize
            raise ParascribeError(f"{self}: unreadable features ({reason(error)})") from error
        return checked_regions(array, str(self))

    def _from_array_file(self) -> np.ndarray:
        content = np.load(self.path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        with content:
            keys = [key for key in _NPZ_KEYS if key in content] or content.files
            if len(keys) != 1 and keys == content.files:
                raise ValueError(f"call the regions 'features'; found {some_of(content.files)}")
            return np.asarray(content[keys[0]])  # a member that is no array comes as bytes

    def _from_tsv(self) -> np.ndarray:
        with Path(self.path).open("rb") as file:
            file.seek(self.offset or 0)
            cells = file.readline().strip().split(b"\t")
        # image_id, width, height, num_boxes, boxes, features; LXMERT adds four before num_boxes.
        count, encoded = int(cells[-3]), cells[-1].removeprefix(b"b'").removesuffix(b"'")
        return np.frombuffer(base64.b64decode(encoded, validate=True), "<f4").reshape(count, -1)


def checked_regions(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind not in "fiu" or not array.size or not 1 <= array.ndim <= 3:
        raise ParascribeError(
            f"{name}: expected numbers shaped (regions, width), not {array.shape}"
        )
    with np.errstate(over="ignore"):
        regions = array.reshape(-1, array.shape[-1]).astype(np.float32)
    if not np.isfinite(regions).all():
        raise ParascribeError(f"{name}: the features are not finite (NaN or infinity)")
    return regions


def index_features(source: Path) -> Names[FeatureFile]:
    """Find each image in a TSV, or in a folder of TSVs or of arrays, without loading any."""
    if not source.is_dir():
        if not (lines := _tsv_lines(source)):
            raise ParascribeError(f"{source}: has no feature rows")
        return Names(lines)
    arrays = Walk().pictures([source], features=True)
    known = [(Path(file).relative_to(source).as_posix(), FeatureFile(file)) for file in arrays]
    for table in sorted(source.glob("*.tsv*")):
        known += _tsv_lines(table)
    return Names(known)


def _tsv_lines(path: Path) -> list[tuple[str, FeatureFile]]:
    lines: dict[str, FeatureFile] = {}
    offset = 0
    with reading(path), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if b"\r" in line.strip():  # the first image would get the last one's features
                raise ParascribeError(f"{path}, line {number}: lines must end in LF or CRLF")
            image = plain_id(line[:1000].split(b"\t")[0].decode("utf-8-sig"))
            if image and image.lower() not in ("image_id", "img_id"):
                if line.count(b"\t") < 5:
                    raise ParascribeError(f"{path}, line {number}: not a bottom-up feature row")
                lines[image] = FeatureFile(str(path), offset, image)
            offset += len(line)
    return list(lines.items())
