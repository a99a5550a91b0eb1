"""How much the scores owe to length. It reads the references' lengths, so it is a diagnostic."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from parascribe.core.plots import panels
from parascribe.core.progress import track
from parascribe.core.streams import batched
from parascribe.core.tables import table, title
from parascribe.data.text import count_words
from parascribe.data.tokenizer import Tokens
from parascribe.experiments.study import BATCH, Study, as_published
from parascribe.generation.paragraphs import Length
from parascribe.metrics.scorer import Scorer
from parascribe.models.batch import Regions

OFFSETS = range(-50, 51, 5)
SHOWN = ("Bleu_1", "Bleu_4", "METEOR", "CIDEr")


@dataclass(frozen=True)
class LengthSweep:
    by_offset: dict[int, dict[str, float]]  # 0 is the oracle
    predicted: dict[str, float]  # the scores at the model's own length
    errors: dict[str, float]  # mean absolute error in words

    def table(self) -> str:
        rows = {"the model's own length": self.predicted}
        for offset, scores in self.by_offset.items():
            rows[f"true {offset:+d} words" if offset else "true length (oracle)"] = scores
        cells = [[name, *(f"{100 * s[m]:.1f}" for m in SHOWN)] for name, s in rows.items()]
        errors = "; ".join(f"{name}: {error:.1f}" for name, error in self.errors.items())
        return (
            f"{table([['', *map(title, SHOWN)], *cells])}\n\nScores are x 100. "
            f"All rows but the first read the reference, so they are diagnostics.\n"
            f"Mean error in words, of {errors}."
        )

    def plot(self, path: Path) -> None:
        with panels(path, len(SHOWN), (3, 3)) as row:
            for axes, metric in zip(row, SHOWN, strict=True):
                scores = [100 * scores[metric] for scores in self.by_offset.values()]
                axes.plot(list(self.by_offset), scores, marker=".", label="true length + offset")
                own = 100 * self.predicted[metric]
                axes.axhline(own, color="C1", linestyle="--", label="own length")
                axes.set(title=title(metric), xlabel="offset in words", ylim=(0, None))
            row[0].legend(frameon=False, loc="lower right", fontsize=8)


def sweep_lengths(study: Study) -> LengthSweep:
    """Decode once at the greatest length, and score its beginnings."""
    captioner, options = study.model.captioner, as_published(study.model)
    tokenizer, decoder = captioner.tokenizer, captioner.decoder(options)
    truth = np.array([count_words(item.texts[0]) for item in study.items])
    longest: list[list[Tokens]] = []
    own: list[list[Tokens]] = []
    predicted: list[Length] = []
    for part in batched(track(range(len(truth)), "Writing", len(truth)), BATCH):
        regions = Regions.stack([study.inputs[i] for i in part], captioner.device)
        seeds, most = [0] * len(part), [Length(truth[i] + max(OFFSETS), "words") for i in part]
        longest += decoder.write(regions, most, seeds)
        predicted += (lengths := captioner.lengths(regions, options, seeds))
        own += decoder.write(regions, lengths, seeds)
    scorer = Scorer([item.texts for item in study.items])

    def scores(paragraphs: list[list[Tokens]]) -> dict[str, float]:
        return scorer.score([" ".join(map(tokenizer.decode, p)) for p in paragraphs]).corpus()

    def beginning(paragraph: list[Tokens], words: int) -> list[Tokens]:
        so_far = np.cumsum([tokenizer.count_words(sentence) for sentence in paragraph])
        return paragraph[: int(np.searchsorted(so_far, words)) + 1]

    errors = {"this model's paragraphs": [sum(map(tokenizer.count_words, p)) for p in own]}
    constant = captioner.settings.usual_length or float(np.median(truth))
    if captioner.length is not None and captioner.length.unit == "words":
        errors["NModel"] = [length.amount for length in predicted]
        constant = float(captioner.length.median)
    errors[f"always {constant:.0f}"] = [round(constant)]
    return LengthSweep(
        {offset: scores(list(map(beginning, longest, truth + offset))) for offset in OFFSETS},
        scores(own),
        {name: float(np.abs(truth - guesses).mean()) for name, guesses in errors.items()},
    )
