"""The feature cache: one .npy file per item, so it resumes, shares and reads piecemeal.

<cache>/features-v1/<hash of the producer>/producer.json
<cache>/features-v1/<hash of the producer>/<ab>/<hash of the content>.npy
<cache>/features-v1/<hash of the producer>/<ab>/<hash of the content>.patches.npy, where wanted
"""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from parascribe.core.files import cache_folder, digest, replacing, write_json

FORMAT_VERSION = 1
PATCHES = ".patches.npy"


class FeatureCache:
    def __init__(self, producer: Mapping[str, object]) -> None:
        """`producer` is all that the features depend on besides each item's content."""
        self.folder = cache_folder() / f"features-v{FORMAT_VERSION}" / digest(producer)[:16]
        if not (self.folder / "producer.json").exists():
            write_json(self.folder / "producer.json", {"format": FORMAT_VERSION, **producer})

    def path(self, key: str, suffix: str = ".npy") -> Path:
        return self.folder / key[:2] / f"{key[2:32]}{suffix}"

    def get(self, key: str, suffix: str = ".npy") -> np.ndarray | None:
        """The stored array, or None if it is absent or damaged."""
        try:
            return np.load(self.path(key, suffix), allow_pickle=False)
        except (OSError, ValueError, EOFError):
            return None

    def put(self, key: str, features: np.ndarray, suffix: str = ".npy") -> None:
        # Given a real file, NumPy does not notice a disk that fills in the last few kilobytes.
        np.save(content := io.BytesIO(), features)
        with replacing(self.path(key, suffix), durable=False) as partial:
            partial.write_bytes(content.getvalue())
