"""What the pixels alone settle: whether a picture is grey, blank, noise or tiny."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

SMALLEST_SIDE = 32
SAMPLE_SIDE = 128
GREY_SPREAD = 12  # between a pixel's channels, of 255; JPEG and scanners add a few
BLANK_SPREAD = 8
NOISE_CORRELATION = 0.25  # of neighbouring pixels; a photo has 0.8 or more


@dataclass(frozen=True)
class Appearance:
    is_grey: bool = False
    no_scene: str = ""  # if it shows none, the one thing that can be said

    @classmethod
    def of(cls, picture: Image.Image) -> "Appearance":
        """`picture` comes from `load_picture`, at any scale."""
        size = picture.info.get("original_size", picture.size)
        sample = picture.resize([min(side, SAMPLE_SIDE) for side in size], Image.Resampling.BOX)
        is_grey = bool(np.quantile(np.ptp(np.asarray(sample), axis=2), 0.999) <= GREY_SPREAD)
        pixels = np.asarray(picture)
        if np.ptp(pixels, axis=(0, 1)).max() <= BLANK_SPREAD:
            return cls(is_grey, "A blank picture of one plain colour.")
        if max(size) < SMALLEST_SIDE or min(size) < 4:
            return cls(is_grey, "A very small picture.")
        if _is_noise(np.asarray(sample.convert("L"), np.float32)):
            return cls(is_grey, "Fine speckles fill the picture.")
        return cls(is_grey)

    @classmethod
    def of_all(cls, views: Sequence["Appearance"]) -> "Appearance":
        """What holds of every picture of a case."""
        if not views:
            return cls()
        no_scene = views[0].no_scene * all(view.no_scene for view in views)
        return cls(all(view.is_grey for view in views), no_scene)


def _is_noise(grey: np.ndarray) -> bool:
    """Print is as uneven along one axis, but its lines hold together along the other."""
    centred = grey - grey.mean()
    across, down = (centred[:, 1:] * centred[:, :-1]).mean(), (centred[1:] * centred[:-1]).mean()
    return bool(max(across, down) < NOISE_CORRELATION * centred.var())
