"""A whole training run: features, then each stage in turn, then the model folder."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from parascribe.captioners.folders import MODEL_FILES, VOCABULARY
from parascribe.captioners.storage import save_captioner
from parascribe.core.distributed import Distributed
from parascribe.core.files import digest, locked, reading, write_bytes
from parascribe.core.plugins import is_import_path, plugin_class
from parascribe.core.progress import log
from parascribe.data.splits import save_splits
from parascribe.models.interface import ParagraphModel
from parascribe.training.checkpoint import Position
from parascribe.training.corpus import Corpus
from parascribe.training.inherit import fixed_by, keep_parent, load_parent, recipe_for
from parascribe.training.loop import Loop
from parascribe.training.recipes import import_named, load_recipe
from parascribe.training.run_folder import RunFolder, RunRecord
from parascribe.training.settings import STAGE_ORDER, Recipe, StageName
from parascribe.training.stages import Stages

SECONDS_BETWEEN_PLOTS = 60


@dataclass(frozen=True)
class Run:
    folder: Path  # `load` accepts it
    recipe: Recipe
    stages: Mapping[str, Position]
    unusable_pictures: int


def train(
    data: str | Path,
    output: str | Path,
    recipe: str | Path | None = None,
    *,
    images: str | Path | None = None,
    features: str | Path | None = None,
    epochs: int | None = None,
    start_from: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    borrow_from: Sequence[Path] = (),
) -> Run:
    """Train a model on `data` into the folder `output`, or go on with the run that is there.

    `settings` changes the recipe, as in {"network.width": 384}. A stage that one of the runs in
    `borrow_from` has already trained, with the same data and settings, is copied from there.
    """
    given: dict[str, Any] = {"data.path": data, "data.images": images, "data.features": features}
    given |= {"epochs": epochs, "start_from": start_from}
    changes = {key: value for key, value in given.items() if value is not None}
    changes |= settings or {}
    import_named(recipe, changes)
    folder, parent = RunFolder(Path(output)), None
    if start := changes.get("start_from") or (recipe and load_recipe(recipe, changes).start_from):
        parent = load_parent(str(start), folder.path)
        changes = fixed_by(parent) | changes
        if recipe is None and folder.saved is None:
            recipe = recipe_for(parent)
    chosen, changes = folder.recipe(recipe, changes)
    dist = Distributed(chosen.device, chosen.precision)
    with ExitStack() as stack, torch.random.fork_rng([]):
        dist.on_main(lambda: stack.enter_context(locked(folder.path / ".lock", folder.path)))
        if chosen.start_from:
            parent = parent or load_parent(chosen.start_from, folder.path)
        if is_import_path(chosen.network.kind):  # a mistake shows before hours of encoding
            plugin_class(chosen.network.kind, ParagraphModel)
        corpus = Corpus(chosen, dist, parent)
        made = folder.saved.finished if folder.saved and folder.saved.recipe == chosen else ""
        record = RunRecord(
            recipe=chosen,
            changes=changes,
            data=corpus.fingerprint,
            encoder=corpus.spec,
            finished=made,
        )
        dist.on_main(lambda: folder.begin(record))
        dist.on_main(lambda: save_splits(folder.path, corpus.reader.splits))
        dist.on_main(lambda: keep_parent(parent, folder.path))
        sizes = (f"{len(part):,}" for part in (corpus.train, corpus.val, corpus.tokenizer))
        log.info("Training %s on %s texts, validating on %s; %s words known", chosen.name, *sizes)
        stages = Stages(corpus, dist)
        positions = _run_stages(stages, folder, record, borrow_from)
        verdicts = [list(own.items()) for own in (stages.verdicts or {}).values()]
        stamp = digest(verdicts, list(map(vars, positions.values())))
        needed = set(MODEL_FILES) - ({VOCABULARY} if chosen.is_pretrained else set())
        is_whole = all((folder.path / name).exists() for name in needed)
        if dist.on_main(lambda: stamp != made or not is_whole):
            stages.finish()
            dist.on_main(lambda: save_captioner(stages.captioner, folder.path, chosen.half_weights))
            dist.on_main(lambda: folder.write(record.model_copy(update={"finished": stamp})))
    return Run(folder.path, chosen, positions, corpus.reader.unusable_pictures)


def _run_stages(
    stages: Stages, folder: RunFolder, record: RunRecord, others: Sequence[Path]
) -> dict[str, Position]:
    dist, positions, plotted = stages.dist, dict[str, Position](), time.monotonic()

    def report() -> None:
        nonlocal plotted
        due = time.monotonic() - plotted > SECONDS_BETWEEN_PLOTS
        if dist.is_main:
            folder.report(positions, plot=due)
        plotted = time.monotonic() if due else plotted

    for name in record.recipe.stages_in_order:
        dist.on_main(lambda: _borrow(name, stages, folder, record, others))  # noqa: B023
        bases = [positions[base] for base in stages.builds_on(name)]
        origin = digest([(base.origin, base.best_epoch) for base in bases])
        loop = Loop(stages.job(name), stages.corpus, folder.checkpoint(name), origin)
        positions[name] = loop.position
        loop.run(report)
    dist.on_main(lambda: folder.report(positions, plot=True))
    return positions


def _borrow(
    name: StageName, stages: Stages, folder: RunFolder, record: RunRecord, others: Sequence[Path]
) -> None:
    def inputs(run: RunRecord) -> object:
        """All that decides the stage's result."""
        needed = {name, *stages.builds_on(name)}
        needed |= {"meg", "detector"} if "writer" in needed else set()
        unused = {"name", "stages", *(set(STAGE_ORDER) - needed)}
        if name != "scst" and getattr(run.recipe, name).select in ("loss", "last"):
            unused.add("decoding")
        return run.data, "meg" in run.recipe.stages, run.recipe.model_dump(exclude=unused)

    for other in map(RunFolder, others):
        source = other.checkpoint(name)
        if folder.checkpoint(name).exists():
            return
        if other.saved and source.exists() and inputs(other.saved) == inputs(record):
            with reading(source):
                write_bytes(folder.checkpoint(name), source.read_bytes())
