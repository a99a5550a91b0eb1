"""parascribe evaluate"""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from parascribe.cli.options import AsJson, Device, Images, JoinCaptions, Split, Splits
from parascribe.core.errors import UsageError


def evaluate(
    results: Annotated[Path, Argument(help="COCO results, or the output of describe.")],
    references: Annotated[Path, Argument(help="Any data set that train reads.")],
    as_json: AsJson = False,
    against: Annotated[Path | None, Option(help="A second result file, for a paired test.")] = None,
    split: Split = None,
    splits: Splits = None,
    subset: Annotated[
        bool, Option("--subset", help="Score the ids that match, if not all do.")
    ] = False,
    join_captions: JoinCaptions = False,
    frequencies: Annotated[
        Path | None, Option(help="A data set to take CIDEr's n-gram frequencies from.")
    ] = None,
    instances: Annotated[
        list[Path] | None, Option(help="COCO's instance file, to tell CHAIR what is there.")
    ] = None,
    verifier: Annotated[
        str | None,
        Option(help="careful, bundled or a folder: a model to check each sentence by its picture."),
    ] = None,
    per_item: Annotated[
        Path | None, Option(help="Write each item's scores here, as JSON Lines.")
    ] = None,
    html: Annotated[
        Path | None, Option(help="Write a page of pictures, texts and scores here.")
    ] = None,
    images: Images = None,
    device: Device = "auto",
) -> None:
    """Score paragraphs with BLEU, METEOR, ROUGE-L and CIDEr, as pycocoevalcap does, and CHAIR."""
    if not (verifier or html):
        _trim_the_process()
    from parascribe.collection.formats import json_text
    from parascribe.core.files import write_text
    from parascribe.core.progress import log
    from parascribe.data.locate import PictureFinder
    from parascribe.experiments.score_report import per_item_lines, score_page, score_table
    from parascribe.metrics import evaluation

    given = results, references, against, frequencies, splits, *(instances or ())
    inputs = {path.resolve() for path in given if path}
    for output in (per_item, html):
        if output and output.resolve() in inputs:
            raise UsageError(f"{output}: is an input, and would be overwritten")
    finder = PictureFinder(references, images)
    model = None
    if verifier:
        from parascribe.captioners.trained import Model

        model = Model(verifier, device)
    scored = evaluation.evaluate(
        results,
        references,
        against=against,
        split=split,
        splits=splits,
        subset=subset,
        join=join_captions,
        frequencies=frequencies,
        instances=instances or (),
        verifier=model,
        images=images,
    )
    for note in scored.notes:
        log.warning("note: %s", note)
    print(json_text(scored.summary()) if as_json else score_table(scored))
    if per_item:
        write_text(per_item, per_item_lines(scored))
    if html:
        write_text(html, score_page(scored, finder))


def _trim_the_process() -> None:
    """Skip work that a scoring run does not need."""
    if "numpy" in sys.modules:  # called from a larger program, whose process this is
        return
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle, they spin on the scorers' cores
    gc.disable()  # the run makes millions of objects, and no cycles
    atexit.register(gc.freeze)
