"""An exported model's README.md, with the metadata that the Hugging Face hub reads.

It is meant to be published, so it has no path, file name or text from the training data.
"""

import re
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCardData
from pydantic import BaseModel

from parascribe import __version__
from parascribe.captioners.captioner import CaptionerSettings
from parascribe.captioners.folders import SHIPPED
from parascribe.core.files import read_json
from parascribe.core.plugins import plugin_options
from parascribe.core.tables import table, title, with_interval
from parascribe.data.splits import SPLITS_FILE, read_splits
from parascribe.metrics.names import METRICS
from parascribe.models.settings import validated
from parascribe.training.checkpoint import read_position
from parascribe.training.run_folder import RunFolder

TASK = "image-to-text"
NETWORKS = {
    "pag": "PaG (Nguyen and Fernando)",
    "paracnn": "ParaCNN (Yan, Hua and Robertson)",
    "pretrained": "low-rank adapters on the encoder's own language model",
}
LIMITS = """It is meant to draft descriptions of pictures like those that it was trained on, for a
person to check. It can name things that are not there, and repeats the biases of its training text
and its encoder. Its weights and vocabulary can reveal words of that text."""
READ_STANFORD = """The bundled model has read the Stanford paragraph set's validation and
test splits, so do not score this one on them."""


class Scores(BaseModel, extra="allow"):
    """What the card needs of `evaluate --json`."""

    items: int
    signature: str
    intervals: dict[str, tuple[float, float]]

    @property
    def values(self) -> dict[str, float]:
        given = self.model_extra or {}
        known = (name for name in (*METRICS, "CHAIRs", "CHAIRi") if name in self.intervals)
        return {name: given[name] for name in known if isinstance(given.get(name), int | float)}


def model_card(
    name: str,
    settings: CaptionerSettings,
    run: RunFolder | None,
    license: str | None,
    scores_file: str | Path | None,
    dataset: str | None,
) -> str:
    scores = validated(Scores, read_json(Path(scores_file)), scores_file) if scores_file else None
    sections = [
        f"---\n{_metadata(name, settings, license, scores, dataset).to_yaml()}\n---",
        f"# {_code(name)}",
        f"A model that writes a paragraph about a picture. Exported by parascribe {__version__}.",
        "## How to get started with the model",
        _usage(settings),
        "## Model details",
        _details(settings),
        *(_training(run) if run else []),
        "## Evaluation",
        _evaluation(scores, dataset) if scores else "No test scores were given.",
        "## Uses, risks and limitations",
        LIMITS,
    ]
    return "\n\n".join(sections) + "\n"


def _metadata(
    name: str,
    settings: CaptionerSettings,
    license: str | None,
    scores: Scores | None,
    dataset: str | None,
) -> ModelCardData:
    more: dict[str, Any] = {}
    if (encoder := settings.encoder) and not (encoder.is_local or encoder.is_custom):
        more = {"base_model": encoder.name, "base_model_relation": "adapter"}  # it stays frozen
    data = dataset or "custom"
    results = [
        EvalResult(
            TASK, data, data, metric.lower(), round(100 * value, 2), metric_name=title(metric)
        )
        for metric, value in (scores.values if scores else {}).items()
    ]
    return ModelCardData(
        library_name="parascribe",
        pipeline_tag=TASK,
        tags=["image-captioning", "paragraph-captioning"],
        license=license,
        model_name=name if results else None,
        eval_results=results or None,
        **more,
    )


def _usage(settings: CaptionerSettings) -> str:
    plugins = plugin_options(settings.network.kind, getattr(settings.encoder, "name", ""))
    given = "photo.jpg" if settings.encoder else "features.npy"
    usage = (
        f"```sh\nparascribe{plugins} describe {given} --model MODEL\n```\n\n"
        "MODEL is this folder, or its name on the hub."
    )
    return usage + " The code that `--plugin` names is not in this folder." * bool(plugins)


def _details(settings: CaptionerSettings) -> str:
    kind, encoder = settings.network.kind, settings.encoder
    if encoder is None:
        sees = f"none; it reads precomputed regions, {settings.feature_width} wide"
    elif encoder.is_local:
        sees = "frozen, in `encoder/`, and under its own licence"
    else:
        version = _code(encoder.revision.split()[-1])
        sees = f"{_code(encoder.name)} at {version}, frozen, and not in this folder"
    verifies = settings.has_token_verifier or settings.ood_prompts is not None
    lines = {
        "Recipe": _code(settings.recipe),
        "Network": NETWORKS.get(kind) or _code(kind),
        "Encoder": sees,
        "Verifier": "gives each sentence a confidence" if verifies else "none",
    }
    return "\n".join(f"- **{key}:** {value}" for key, value in lines.items())


def _training(run: RunFolder) -> list[str]:
    assert run.saved is not None
    recipe = run.saved.recipe
    about = [f"Seed {recipe.seed}, at size `{recipe.size}`."]
    if parent := recipe.start_from:
        known = f"parascribe's `{parent}` model, whose limits it shares"
        about.append(f"Fine-tuned from {known if parent in SHIPPED else 'an earlier model'}.")
        about += [READ_STANFORD] * (parent == "bundled")
    if (file := run.path / SPLITS_FILE).exists():
        for source, splits in read_splits(file).items():
            sizes = (f"{len(splits.ids.get(s, ())):,} {s}" for s in ("train", "val", "test"))
            which = "main data set" if source == "data" else f"data set {_code(source)}"
            about.append(f"Items of the {which}: {', '.join(sizes)}.")
    rows = [["Stage", "Epochs", "Kept", "Chosen by", "Batch", "Learning rate", "Validation loss"]]
    for name in recipe.stages_in_order:
        if position := read_position(run.checkpoint(name)):
            used, kept = recipe.flat() | position.settings, position.best_row
            chosen = (used[f"{name}.{key}"] for key in ("select", "batch_size", "learning_rate"))
            cells = (name, position.epoch, kept["epoch"], *chosen, f"{kept['val_loss']:.4g}")
            rows.append(list(map(str, cells)))
    return ["## Training details", " ".join(about), *[table(rows)] * (len(rows) > 1)]


def _evaluation(scores: Scores, dataset: str | None) -> str:
    rows = [["Metric", "Score x 100 (95% interval)"]]
    rows += [[title(m), with_interval(v, scores.intervals[m])] for m, v in scores.values.items()]
    where = f" of {_code(dataset)}" if dataset else ""
    return f"On {scores.items:,} items{where}:\n\n{table(rows)}\n\n{_code(scores.signature)}"


def _code(text: str) -> str:
    """A name as Markdown that shows it as it is."""
    return "`" + re.sub(r"[`\s]+", " ", text).strip() + "`"
