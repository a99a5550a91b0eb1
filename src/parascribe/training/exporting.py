"""A finished model as a small folder that stands alone, with a model card."""

import shutil
import tempfile
from fnmatch import fnmatch
from pathlib import Path

from parascribe.captioners.folders import (
    ENCODER,
    SETTINGS,
    VOCABULARY,
    WEIGHTS,
    find_model,
    is_ours,
)
from parascribe.captioners.storage import load_settings, read_tensors
from parascribe.core.errors import ParascribeError, UsageError, reason
from parascribe.core.files import PARTIAL_SUFFIX, read_json, write_json, write_text
from parascribe.core.hub import MODEL_PATTERNS
from parascribe.training.model_card import model_card
from parascribe.training.run_folder import RunFolder, check_unused


def export(
    run: str | Path,
    output: str | Path,
    *,
    license: str | None = None,
    scores: str | Path | None = None,
    dataset: str | None = None,
) -> Path:
    """Copy the model in `run` to the new folder `output`, without what only training needs.

    For the card: `license` is one of the hub's identifiers, `scores` a file that `evaluate --json`
    wrote, and `dataset` the name of the data set that those are of.
    """
    source, output = find_model(run), Path(output)
    if not is_ours(source):
        raise UsageError(f"{run}: only a model that parascribe trained can be exported")
    check_unused(output)
    folder = RunFolder(source) if (source / "run.json").exists() else None
    if folder and folder.is_interrupted:
        raise ParascribeError(f"{run}: training has not finished; run `parascribe train` again")
    settings = load_settings(source)[0]
    read_tensors(source / WEIGHTS, notes_only=True)  # refuses a file that was cut off
    card = model_card(output.resolve().name, settings, folder, license, scores, dataset)

    names = [WEIGHTS, SETTINGS, *[VOCABULARY] * (settings.network.kind != "pretrained")]
    files = {Path(name): source / name for name in names}
    encoder = settings.encoder.folder() if settings.encoder and settings.encoder.is_local else None
    for file in encoder.iterdir() if encoder else ():
        if file.is_file() and any(fnmatch(file.name, pattern) for pattern in MODEL_PATTERNS):
            files[Path(ENCODER, file.name)] = file
    try:
        output.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", output) as name:
            partial = Path(name)
            for place, file in files.items():
                (partial / place).parent.mkdir(exist_ok=True)
                shutil.copyfile(file, partial / place)
            write_text(partial / "README.md", card)
            if encoder:
                stored = read_json(source / SETTINGS)
                stored["encoder"]["name"] = ENCODER
                write_json(partial / SETTINGS, stored)
            # model.json last, since it marks the folder as a model.
            for entry in sorted(partial.iterdir(), key=lambda entry: entry.name == SETTINGS):
                entry.rename(output / entry.name)
    except OSError as error:
        raise ParascribeError(f"{error.filename or output}: {reason(error)}") from error
    return output
