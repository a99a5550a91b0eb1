"""k-means by cosine. It takes fewer points than centres, which scikit-learn's refuses."""

import torch
import torch.nn.functional as F
from torch import Tensor


def k_means(points: Tensor, count: int) -> Tensor:
    centres = points[torch.linspace(0, len(points) - 1, count).long()]
    for _ in range(10):
        nearest = (points @ centres.T).argmax(1)
        centres = F.normalize((1e-3 * centres).index_add(0, nearest, points))
    return centres
