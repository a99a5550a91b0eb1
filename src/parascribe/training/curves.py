"""Learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from parascribe.core.plots import panels

History = Sequence[Mapping[str, float]]


def plot_stages(histories: Mapping[str, History], path: Path) -> None:
    """One panel for each stage of a run."""
    with panels(path, len(histories)) as row:
        for axes, (stage, history) in zip(row, histories.items(), strict=True):
            trained = next((n for n in ("reward", "cross_entropy") if n in history[-1]), "loss")
            has_reward = stage == "scst" and "val_reward" in history[-1]
            draw(axes, history, trained, label="training")
            draw(axes, history, "val_reward" if has_reward else "val_loss", label="validation")
            axes.set(title=stage, ylabel=trained.replace("_", "-"))
            axes.legend(frameon=False)


def draw(axes: Any, history: History, figure: str, **style: Any) -> None:
    rows = [row for row in history if figure in row]
    axes.plot([row["epoch"] for row in rows], [row[figure] for row in rows], marker=".", **style)
    axes.set_xlabel("epoch")
    axes.xaxis.get_major_locator().set_params(integer=True)
