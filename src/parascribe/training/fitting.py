"""Small fits that need no training loop."""

import torch
import torch.nn.functional as F
from torch import Tensor


def logistic_regression(inputs: Tensor, labels: Tensor) -> Tensor:
    """Weights and then the bias, by Newton's method with a little shrinkage."""
    inputs = F.pad(inputs, (0, 1), value=1).double()
    weights = inputs.new_zeros(inputs.shape[1])
    shrinkage = 0.1 * torch.eye(len(weights), device=inputs.device)
    for _ in range(25):
        chances = (inputs @ weights).sigmoid()
        curvature = (inputs.T * (chances * (1 - chances))) @ inputs + shrinkage
        weights += torch.linalg.solve(curvature, inputs.T @ (labels - chances) - 0.1 * weights)
    return weights.float()


def k_means(points: Tensor, count: int) -> Tensor:
    """Of unit vectors, by cosine."""
    centres = points[torch.linspace(0, len(points) - 1, count).long()]
    for _ in range(10):
        nearest = (points @ centres.T).argmax(1)
        centres = F.normalize((1e-3 * centres).index_add(0, nearest, points))
    return centres
