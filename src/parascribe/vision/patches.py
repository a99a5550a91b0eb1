"""A picture in detail: what each of its patches shows, and which colours it has."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

LEVELS = 4  # of red, of green and of blue
COLOUR_BINS = LEVELS**3
SAMPLES = 4  # pixels along a patch's side


def with_colours(patches: Tensor, picture: Image.Image) -> np.ndarray:
    """A square sheet of patches (P, D) and its picture, to (P, D + COLOUR_BINS) in float16."""
    side = math.isqrt(len(patches))
    small = picture.resize((side * SAMPLES,) * 2, Image.Resampling.BOX)
    levels = torch.from_numpy(np.array(small)) * ((LEVELS - 1) / 255)
    # Each pixel is shared among the eight nearest corners of a grid in the colour cube.
    shares = (1 - (levels[..., None] - torch.arange(LEVELS)).abs()).clamp(min=0)
    bins = torch.einsum("yxr,yxg,yxb->rgbyx", *shares.unbind(2)).flatten(0, 2)
    histograms = F.avg_pool2d(bins, SAMPLES).flatten(1).T.sqrt()
    return torch.cat([patches.float().cpu(), histograms], 1).half().numpy()
