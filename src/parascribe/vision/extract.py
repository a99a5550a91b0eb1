"""Running an encoder over many inputs: decoding ahead of it, and filling the cache."""

import functools
import os
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from parascribe.core.errors import ParascribeError
from parascribe.core.files import digest, file_digest
from parascribe.core.progress import track
from parascribe.core.streams import batched, in_background
from parascribe.data.pictures import Picture, load_picture, loader_key, name_of
from parascribe.vision.cache import PATCHES, FeatureCache
from parascribe.vision.encoders import PictureEncoder, SentenceEncoder
from parascribe.vision.imported import checked_regions


class View(NamedTuple):
    regions: np.ndarray
    picture: Image.Image | None = None  # None with precomputed features
    patches: np.ndarray | None = None  # only if asked for


def view_pictures(
    encoder: PictureEncoder, pictures: Iterable[Picture], longest: int = 0, detail: bool = False
) -> Iterator[View | ParascribeError]:
    """Each picture's regions and pixels, or why it has none, in order. The pixels are the encoder's
    square, or with `longest` the picture's own shape within that size."""
    side, resample = encoder.spec.side, Image.Resampling(encoder.spec.resample)

    def decode(picture: Picture) -> tuple[str, Image.Image | ParascribeError]:
        try:
            return name_of(picture), load_picture(picture, side * (not longest), longest, resample)
        except ParascribeError as error:
            # This error, its cause and their frames all hold the pixels decoded so far.
            traceback.clear_frames(error.__traceback__)
            return name_of(picture), ParascribeError(str(error))

    size = 4 if encoder.device.type == "cpu" else 64
    workers = max(1, min(8, (os.cpu_count() or 1) // 2))
    for batch in batched(in_background(decode, pictures, workers, size), size):
        images = [image for _, image in batch if isinstance(image, Image.Image)]
        encoded: Iterator[tuple[np.ndarray, ...]] = iter(())
        if images:
            encoded = (
                iter(encoder.encode_in_detail(images)) if detail else zip(encoder.encode(images))
            )
        for name, image in batch:
            try:
                if isinstance(image, ParascribeError):
                    raise image
                regions, *patches = next(encoded)
                yield View(checked_regions(regions, name), image, *patches)
            except ParascribeError as error:
                yield error


def encode_pictures(
    encoder: PictureEncoder, pictures: Iterable[Picture]
) -> Iterator[np.ndarray | ParascribeError]:
    return (v.regions if isinstance(v, View) else v for v in view_pictures(encoder, pictures))


def cache_pictures(
    encoder: PictureEncoder, paths: Sequence[Path], detail: bool = False
) -> list[str | ParascribeError]:
    """Make sure that each picture's regions are cached, and return the file that has them. With
    `detail` its patches lie beside that file."""
    cache_for = functools.cache(lambda loader: FeatureCache(encoder.identity | dict(loader)))
    places: dict[Path, tuple[FeatureCache, str]] = {}
    failures: dict[Path, ParascribeError] = {}
    for path in paths:
        try:
            places[path] = cache_for(tuple(loader_key(path).items())), file_digest(path)
        except ParascribeError as error:
            failures[path] = error
    missing = [
        path
        for path, (cache, key) in places.items()
        if cache.get(key) is None or (detail and cache.get(key, PATCHES) is None)
    ]
    views = track(view_pictures(encoder, missing, detail=detail), "Encoding pictures", len(missing))
    for path, view in zip(missing, views, strict=True):
        if isinstance(view, ParascribeError):
            failures[path] = view
            continue
        FeatureCache.put(*places[path], view.regions.astype(np.float16))
        if view.patches is not None:
            FeatureCache.put(*places[path], view.patches, PATCHES)
    return [failures.get(path) or str(FeatureCache.path(*places[path])) for path in paths]


def cache_sentences(encoder: SentenceEncoder, sentences: Sequence[str]) -> list[str]:
    """Make sure that each sentence's vector is cached, and return the file that has it."""
    cache = FeatureCache(encoder.identity)
    missing = [text for text in dict.fromkeys(sentences) if cache.get(digest(text)) is None]
    size = 8 if encoder.device.type == "cpu" else 256
    for batch in batched(track(missing, "Encoding sentences", len(missing)), size):
        for text, vector in zip(batch, encoder.encode(batch), strict=True):
            cache.put(digest(text), vector)
    return [str(cache.path(digest(text))) for text in sentences]
