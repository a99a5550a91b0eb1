"""parascribe describe"""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from parascribe.cli.options import Device, Features, Images, ModelName, Precision, Split
from parascribe.errors import ParascribeError, UsageError, some_of


def describe(
    paths: Annotated[list[str] | None, Argument(help="Pictures, or folders of them.")] = None,
    model_name: ModelName = None,
    format: Annotated[
        Literal["text", "jsonl", "coco", "csv"] | None,
        Option(help="By default text, or what the output's name suggests."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write here, not to standard output.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace what exists.")] = False,
    words: Annotated[int | None, Option(min=1, help="At least this many words.")] = None,
    sentences: Annotated[int | None, Option(min=1, help="This many sentences.")] = None,
    method: Annotated[
        Literal["greedy", "sample", "beam"] | None, Option(help="How to decode.")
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
    if output and output.exists() and not overwrite:
        raise ParascribeError(f"{output}: exists; add --overwrite to replace it")

    from parascribe.cases import dataset_cases
    from parascribe.data.folders import Walk
    from parascribe.description import Failure
    from parascribe.files import replacing
    from parascribe.model import Case, load
    from parascribe.outputs.formats import FORMATS, SUFFIXES, Text
    from parascribe.progress import log, track

    model, walk = load(model_name, device, precision), Walk()
    subjects: list[str | Case]
    if data:
        cases = [case for _, case in dataset_cases(data, split, images, features)]
        subjects = [case for case in cases if isinstance(case, Case)]
        walk.errors += [case.message for case in cases if isinstance(case, Failure)]
    else:
        subjects = list(walk.pictures(paths or [], features=model.encoder is None))
    if not subjects and not walk.errors:
        raise ParascribeError(f"{some_of(paths or [])}: no pictures found")
    for message in walk.errors:
        log.error("%s", message)
    layout = FORMATS[format or SUFFIXES.get(output.suffix.lower() if output else "", "text")]()
    if isinstance(layout, Text) and subjects == paths and len(subjects) == 1:
        layout = Text(named=False)
    results = model.describe_many(
        subjects,
        words=words,
        sentences=sentences,
        method=method or ("beam" if beams else "sample" if temperature else None),
        beams=beams,
        temperature=temperature,
        seed=seed,
        trigram_penalty=trigram_penalty,
    )
    failed, separator = len(walk.errors), ""
    with ExitStack() as stack:
        stream = sys.stdout
        if output:
            partial = stack.enter_context(replacing(output))
            stream = stack.enter_context(
                partial.open("w", encoding="utf-8", errors="surrogateescape", newline="")
            )
        stream.write(layout.header)
        for result in track(results, "Describing", len(subjects)):
            if isinstance(result, Failure):
                log.error("%s", result.message)
                failed += 1
            else:
                stream.write(separator + layout.entry(result))
                stream.flush()
                separator = layout.separator
        stream.write(layout.footer)
    if failed > 1:
        log.error("%d could not be described", failed)
    raise Exit(1 if failed else 0)
