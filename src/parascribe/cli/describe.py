"""parascribe describe"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from parascribe.cli.options import Device, Features, Images, ModelName, Precision, Split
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
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the output and the sidecars' text.")
    ] = False,
    words: Annotated[int | None, Option(min=1, help="At least this many words.")] = None,
    sentences: Annotated[int | None, Option(min=1, help="This many sentences.")] = None,
    forbid: Annotated[list[str] | None, Option(help="A word or phrase never to write.")] = None,
    opening: Annotated[str | None, Option(help="The paragraph's first words.")] = None,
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
    if words and sentences:
        raise UsageError("give --words or --sentences, not both")

    from parascribe.captioners.cases import dataset_cases
    from parascribe.collection.archive import Archive, Subject
    from parascribe.collection.formats import FORMATS, SUFFIXES, Text
    from parascribe.collection.sidecars import Sidecars
    from parascribe.core.progress import log
    from parascribe.data.folders import Walk
    from parascribe.generation.options import Changes

    walk = Walk()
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
        trigram_penalty=trigram_penalty,
    )
    sidecars = Sidecars(sidecar, overwrite) if sidecar else None
    archive = Archive(layout, model, device, precision, options, output, sidecars, overwrite)
    subjects: list[Subject]
    if data:
        subjects = [case for _, case in dataset_cases(data, split, images, features, walk.errors)]
    else:
        subjects = list(walk.pictures(paths or [], archive.model.reads_features))
    walk.report()
    if not subjects and not walk.errors:
        raise ParascribeError(f"{some_of(paths or [])}: no pictures found")
    tally = archive.describe(subjects)
    tally.failed += len(walk.errors)
    if len(subjects) > 1 or output or sidecar:
        counts = (
            f"{count:,} {name.replace('_', ' ')}" for name, count in vars(tally).items() if count
        )
        log.info("%s", ", ".join(counts))
    raise Exit(1 if tally.failed else 0)
