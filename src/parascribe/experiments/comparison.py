"""Training several recipes on one data set, and testing them side by side.

OUTPUT/runs/ENTRY/     each entry's run, with its test paragraphs in test.json
OUTPUT/splits.json     the ids in each split, which all the runs share
OUTPUT/comparison.md   the table and sample paragraphs; .json has the figures; curves.png
"""

import re
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from parascribe.captioners.folders import WEIGHTS
from parascribe.captioners.storage import load_captioner
from parascribe.core.description import paragraph_of
from parascribe.core.distributed import Distributed
from parascribe.core.errors import ParascribeError, UsageError
from parascribe.core.files import digest, file_digest, read_json, write_json
from parascribe.core.progress import log, track
from parascribe.core.streams import batched
from parascribe.data.splits import save_splits
from parascribe.experiments.comparison_report import Outcome, write_report
from parascribe.training.inherit import fixed_by, load_parent
from parascribe.training.pipeline import Run, train
from parascribe.training.recipes import import_named, load_recipe, parse_assignments
from parascribe.training.settings import Recipe
from parascribe.training.sources import Sample, SampleReader

FORMAT_VERSION = 1
TEST_BATCH = 64


def compare(
    data: str | Path,
    entries: Sequence[str],
    output: str | Path,
    settings: Mapping[str, Any] | None = None,
) -> str | None:
    """Train each entry ("recipe" or "recipe:key=value,...") and return the table.

    Finished entries are skipped, and a stage that two entries share is trained once.
    """
    output = Path(output)
    shared = {"data.path": str(data), "data.test_share": 0.1, **(settings or {})}
    plans = {entry: _plan(entry, shared) for entry in entries}
    recipes = [_recipe(*plan) for plan in plans.values()]  # every mistake, before any training
    if any(recipe.data != recipes[0].data for recipe in recipes):
        raise UsageError("all entries must read the data the same way; give data settings by --set")
    dist, outcomes = Distributed(recipes[0].device, recipes[0].precision), []
    tests: dict[str, tuple[list[Sample], list[Sequence[str]]]] = {}
    for (entry, (name, changes)), recipe in zip(plans.items(), recipes, strict=True):
        if (key := recipe.vision.model_dump_json()) not in tests:
            reader = SampleReader(recipe.model_copy(update={"extra": {}}), dist)
            tests[key] = _test_split(reader)
        samples, training_texts = tests[key]
        folder = output / "runs" / re.sub(r"[^\w.=-]+", "_", entry).lstrip(".")
        firsts = [texts[0] for texts in training_texts]
        stamp = digest(recipe.model_dump(), firsts, [(s.id, str(s.files)) for s in samples])
        if (outcome := _finished(folder, stamp)) is None:
            log.info("== %s", entry)
            others = sorted(path.parent for path in output.glob("runs/*/run.json"))
            run = train(data, folder, name, settings=changes, borrow_from=others)
            outcome = dist.on_main(partial(_test, entry, run, samples, stamp, dist))
        outcomes.append(outcome)
    dist.on_main(lambda: save_splits(output, reader.splits))
    return write_report(outcomes, samples, training_texts, output) if dist.is_main else None


def _plan(entry: str, shared: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    # A drive's letter and an import path have colons too.
    name, changes = [*re.split(r":(?=[\w.]+=)", entry, maxsplit=1), ""][:2]
    assignments = re.split(r",(?=[\w.]+=)", changes) if changes else []
    return name, {**shared, **parse_assignments(assignments)}


def _recipe(name: str, changes: Mapping[str, Any]) -> Recipe:
    """As `train` will see it: a model that it starts from decides the encoder."""
    import_named(name, changes)
    if start := (recipe := load_recipe(name, changes)).start_from:
        return load_recipe(name, fixed_by(load_parent(start)) | dict(changes))
    return recipe


def _test_split(reader: SampleReader) -> tuple[list[Sample], list[Sequence[str]]]:
    samples = reader.read(["train", "test"])
    test = [sample for sample in samples if sample.split == "test" and not sample.text_only]
    if not test:
        raise ParascribeError(f"{reader.recipe.data.path}: has no test pictures")
    return test, [sample.texts for sample in samples if sample.split == "train"]


def _finished(folder: Path, stamp: str) -> Outcome | None:
    if not ((folder / "test.json").exists() and (folder / WEIGHTS).exists()):
        return None
    stored = read_json(folder / "test.json")
    current = stored.pop("made_from") == [stamp, file_digest(folder / WEIGHTS)]
    return Outcome(**stored) if current and stored.pop("format") == FORMAT_VERSION else None


def _test(
    entry: str, run: Run, samples: Sequence[Sample], stamp: str, dist: Distributed
) -> Outcome:
    folder = run.folder
    histories: dict[str, Any] = {stage: position.history for stage, position in run.stages.items()}
    captioner = load_captioner(folder).placed(dist.device, run.recipe.precision)
    options, paragraphs, seconds = captioner.settings.decoding, [], 0.0
    for part in batched(track(samples, "Writing", len(samples)), TEST_BATCH):
        inputs = [captioner.space.of_pictures([file.load() for file in s.files]) for s in part]
        started = time.perf_counter()
        paragraphs += [paragraph_of(sentences) for sentences in captioner.write(inputs, options)]
        seconds += time.perf_counter() - started
    parameters = sum(parameter.numel() for parameter in captioner.network.parameters())
    outcome = Outcome(entry, parameters, len(samples) / seconds, histories, paragraphs)
    heading = {"format": FORMAT_VERSION, "made_from": [stamp, file_digest(folder / WEIGHTS)]}
    write_json(folder / "test.json", heading | vars(outcome))
    return outcome
