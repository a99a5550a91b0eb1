"""parascribe describe"""

import gc
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from parascribe.cli.options import (
    Device,
    Exclude,
    Features,
    Images,
    ModelName,
    Precision,
    Prune,
    Split,
    Splits,
)
from parascribe.core.errors import ParascribeError, UsageError, some_of


def describe(
    paths: Annotated[list[str] | None, Argument(help="Pictures, or folders of them.")] = None,
    model: ModelName = None,
    format: Annotated[
        Literal["text", "jsonl", "coco", "csv"] | None,
        Option(help="By default text, or what the output's name suggests."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write here; the same command continues the file."),
    ] = None,
    sidecar: Annotated[
        Literal["txt", "xmp", "adobe-xmp"] | None,
        Option(help="Also write photo.txt, photo.jpg.xmp or photo.xmp."),
    ] = None,
    embed: Annotated[
        bool, Option("--embed", help="Also write the text into JPEG, TIFF, PNG and WebP files.")
    ] = False,
    index: Annotated[Path | None, Option(help="Also update or make this search index.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Renew parascribe's own text; never a person's.")
    ] = False,
    exclude: Exclude = None,
    prune: Prune = False,
    words: Annotated[int | None, Option(min=1, help="At least this many words.")] = None,
    sentences: Annotated[int | None, Option(min=1, help="This many sentences.")] = None,
    forbid: Annotated[list[str] | None, Option(help="A word or phrase never to write.")] = None,
    opening: Annotated[str | None, Option(help="The paragraph's first words.")] = None,
    neutral: Annotated[
        bool, Option("--neutral", help='Say "person" or "child", never a sex.')
    ] = False,
    min_confidence: Annotated[
        float | None, Option(help="Drop sentences below this; 0 keeps all.")
    ] = None,
    prompt: Annotated[str | None, Option(help="For a model from the hub.")] = None,
    method: Annotated[
        Literal["greedy", "sample", "beam"] | None, Option(help="Decode this way, unverified.")
    ] = None,
    beams: Annotated[int | None, Option(help="The beam's width.")] = None,
    temperature: Annotated[float | None, Option(help="For sampling.")] = None,
    seed: Annotated[int | None, Option(help="For sampling.")] = None,
    trigram_penalty: Annotated[float | None, Option(help="Against repeats; 0 is none.")] = None,
    data: Annotated[Path | None, Option(help="Describe the pictures of this data set.")] = None,
    split: Split = None,
    splits: Splits = None,
    images: Images = None,
    features: Features = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Write a paragraph about each picture."""
    if bool(paths) == bool(data):
        raise UsageError("give pictures or folders, or else --data")
    if not data and (split or images or features):
        raise UsageError("--split, --images and --features go with --data")
    if splits and not split:
        raise UsageError("--splits goes with --split")
    if data and (index or exclude or prune):
        raise UsageError("--index, --exclude and --prune go with pictures or folders, not --data")
    if words and sentences:
        raise UsageError("give --words or --sentences, not both")

    from parascribe.captioners.cases import dataset_cases
    from parascribe.collection.archive import Archive, Subject
    from parascribe.collection.exiftool import find_exiftool
    from parascribe.collection.formats import FORMATS, SUFFIXES, Text
    from parascribe.collection.placing import Targets
    from parascribe.collection.survey import Survey
    from parascribe.core.progress import log
    from parascribe.data.dataset import read_dataset
    from parascribe.data.folders import Walk, suffix_of
    from parascribe.data.splits import with_saved_splits, with_splits_of_model
    from parascribe.documents.opening import SUFFIXES as DOCUMENTS
    from parascribe.generation.options import Changes
    from parascribe.retrieval.indexing import indexer

    if embed:
        find_exiftool()
    walk, named = Walk(exclude or ()), paths or []
    documents = [
        path
        for path in named
        if suffix_of(path) in DOCUMENTS and Path(path).is_file() and not walk.is_picture(path)
    ]
    advice = "a document, not a picture; `parascribe alt` writes alt text for the pictures in it"
    if documents and documents == named:
        raise ParascribeError(f"{some_of(documents)}: {advice}")
    if (
        output
        and output.is_file()
        and (walk.is_picture(str(output)) or (data and output.samefile(data)))
    ):
        raise UsageError(f"{output}: is an input, and is never overwritten")
    layout = FORMATS[format or SUFFIXES.get(output.suffix.lower() if output else "", "text")]()
    if (
        isinstance(layout, Text)
        and not output
        and paths
        and len(paths) == 1
        and not Path(paths[0]).is_dir()
    ):
        layout = Text(named=False)
    options = Changes(
        words=words,
        sentences=sentences,
        forbid=forbid or None,
        opening=opening,
        min_confidence=min_confidence,
        prompt=prompt,
        method=method or ("beam" if beams else "sample" if temperature else None),
        beams=beams,
        temperature=temperature,
        seed=seed,
        neutral=neutral or None,
        trigram_penalty=trigram_penalty,
    )
    targets = Targets(sidecar, embed)
    archive = Archive(
        layout, model, device, precision, options, output, targets, overwrite, prune, bool(index)
    )
    subjects: list[Subject]
    if data:
        items = read_dataset(data)
        if splits:
            items = with_saved_splits(items, splits)
        elif split and model:
            items = with_splits_of_model(items, Path(model))
        cases = dataset_cases(items, data, split, images, features, walk.errors)
        subjects = [case for _, case in cases]
    else:
        subjects = list(walk.pictures(named, archive.reads_features))
        for path in filter(subjects.__contains__, documents):  # unless it was excluded
            subjects.remove(path)
            walk.errors.append(f"{path}: {advice}")
    walk.report()
    if not subjects and not walk.errors and not (prune and archive.keeps):
        problem = f"{some_of(named)}: no pictures found"
        if not any(path and path.exists() for path in (output, index)):
            raise ParascribeError(problem)
        log.error("%s", problem)  # its drive may be unplugged, so what is missing is counted
        walk.errors.append(problem)
    with ExitStack() as stack:
        # A large archive is a million small objects, which the collector would go through often.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(max(gc.get_threshold()[0], len(subjects)))
        is_main = archive.dist is None or archive.dist.is_main
        # Opened first, so that an index that cannot be used is refused before hours of work.
        opened = index and is_main and stack.enter_context(indexer(index, None, device, precision))

        def update_index(survey: Survey) -> None:
            if opened:
                update = opened.update(named, survey, walk, prune, archive.problems)
                log.info("%s: %s", index, update)
                archive.tally.failed += len(set(update.errors) - archive.problems)
                archive.tally.missing = max(archive.tally.missing, update.missing)

        tally = archive.describe(named, subjects, update_index)
    tally.failed += len(walk.errors)
    if len(subjects) + len(documents) > 1 or output or archive.keeps:
        log.info("%s", tally)
    raise Exit(1 if tally.failed else 0)
