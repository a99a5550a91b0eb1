"""A comparison's table, curves and samples. Entries that differ only in seed make one row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import permutations
from pathlib import Path

import numpy as np

from parascribe.core.files import write_json, write_text
from parascribe.core.plots import panels
from parascribe.core.tables import table, title
from parascribe.metrics.bootstrap import interval, p_value
from parascribe.metrics.constant import ConstantParagraph
from parascribe.metrics.evaluation import System, score_systems
from parascribe.metrics.names import METRICS
from parascribe.metrics.scorer import Scorer
from parascribe.training.curves import History, draw
from parascribe.training.sources import Sample

SHOWN = ("Bleu_1", "Bleu_4", "METEOR", "ROUGE_L", "CIDEr")
COSTS = ("weights, M", "training, s", "paragraphs/s")
SAMPLES_SHOWN = 3


@dataclass
class Outcome:
    entry: str
    parameters: int
    paragraphs_per_second: float
    histories: dict[str, History]
    paragraphs: list[str]

    @property
    def seconds(self) -> float:
        return sum(history[-1]["seconds"] for history in self.histories.values())


def write_report(
    outcomes: Sequence[Outcome],
    samples: Sequence[Sample],
    training_texts: Sequence[Sequence[str]],
    output: Path,
) -> str:
    constant = ("constant paragraph", [ConstantParagraph(training_texts).text] * len(samples))
    outputs = [*((outcome.entry, outcome.paragraphs) for outcome in outcomes), constant]
    systems = score_systems(Scorer([sample.texts for sample in samples]), outputs)
    groups: dict[str, list[int]] = {}
    for index, system in enumerate(systems):
        name = re.sub(r"(?<=[:,])seed=\d+,?", "", system.name).rstrip(":,")
        groups.setdefault(name, []).append(index)
    draws = {
        name: {m: np.mean([systems[i].samples[m] for i in group], 0) for m in METRICS}
        for name, group in groups.items()
    }

    rows = [["", "seeds", *map(title, SHOWN), "repeats, %", "words", *COSTS]]
    for name, group in groups.items():
        runs = [outcomes[index] for index in group if index < len(outcomes)]
        quality = _quality([systems[i] for i in group], draws[name])
        rows.append([name, str(len(runs) or ""), *quality, *_costs(runs)])
    summary = (
        f"{table(rows)}\n\n{len(samples):,} test pictures. Scores are x 100, the mean over seeds; "
        "± is half of the 95% bootstrap interval over pictures."
    )
    p_values: dict[str, dict[str, dict[str, float]]] = {name: {} for name in draws}
    for a, b in permutations(draws, 2):
        p_values[a][b] = {m: p_value(draws[a][m] - draws[b][m]) for m in METRICS}
    summaries = {system.name: system.summary() for system in systems}
    write_json(output / "comparison.json", {"runs": summaries, "p": p_values})
    firsts = {name: outcomes[i] for name, (i, *_) in groups.items() if i < len(outcomes)}
    _plot(firsts, output / "curves.png")
    sections = [summary, "![Learning curves](curves.png)", *_side_by_side(firsts, samples)]
    write_text(output / "comparison.md", "\n\n".join(sections) + "\n")
    return f"{summary}\nCurves, sample paragraphs and paired tests are in {output}."


def _quality(systems: Sequence[System], draws: dict[str, np.ndarray]) -> list[str]:
    cells = []
    for metric in SHOWN:
        low, high = interval(draws[metric])
        mean = np.mean([system.scores[metric] for system in systems])
        cells.append(f"{100 * mean:.1f} ±{50 * (high - low):.1f}")
    repeats, words = (np.mean([s.health[name] for s in systems]) for name in ("repeats", "words"))
    return [*cells, f"{100 * repeats:.0f}", f"{words:.0f}"]


def _costs(runs: Sequence[Outcome]) -> list[str]:
    if not runs:
        return [""] * 3
    seconds, rate = np.mean([(run.seconds, run.paragraphs_per_second) for run in runs], 0)
    return [f"{runs[0].parameters / 1e6:.1f}", f"{seconds:.0f}", f"{rate:.0f}"]


def _side_by_side(outcomes: dict[str, Outcome], samples: Sequence[Sample]) -> list[str]:
    shown = range(min(SAMPLES_SHOWN, len(samples)))
    rows = [["", *(samples[i].id for i in shown)]]
    rows.append(["reference", *(samples[i].texts[0] for i in shown)])
    rows += [[name, *(outcome.paragraphs[i] for i in shown)] for name, outcome in outcomes.items()]
    return [table([[escape(" ".join(cell.split()), quote=False) for cell in row] for row in rows])]


def _plot(outcomes: dict[str, Outcome], path: Path) -> None:
    shown = [("writer", "val_loss", "validation cross-entropy")]
    if any("scst" in outcome.histories for outcome in outcomes.values()):
        shown.append(("scst", "val_reward", "validation reward in SCST"))
    with panels(path, len(shown), (7.5, 5.5)) as row:
        for axes, (stage, figure, label) in zip(row, shown, strict=True):
            drawn: list[History] = []
            for index, (name, outcome) in enumerate(outcomes.items()):
                history = outcome.histories.get(stage)
                if history and history not in drawn:  # a borrowed stage is drawn once
                    drawn.append(history)
                    style = ("-", "--", ":", "-.")[index // 10 % 4]
                    draw(axes, history, figure, label=name, color=f"C{index % 10}", linestyle=style)
            axes.set_title(label)
            axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
