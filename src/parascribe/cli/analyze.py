"""parascribe analyze"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from parascribe.cli.options import AsJson, Features, Images, ModelName, Split

if TYPE_CHECKING:
    from parascribe.experiments.study import Study

analyze = Typer(
    help="The PaG paper's analyses, for any trained model.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Data = Annotated[Path, Argument(help="Pictures with paragraphs; its test split, if it has one.")]
Plot = Annotated[
    Path | None, Option("--plot", "--output", "-o", help="Draw the result in this PNG.")
]


@contextmanager
def _studying(
    data: Path, model: str | None, split: str | None, images: Path | None, features: Path | None
) -> Iterator["Study"]:
    from parascribe.captioners.trained import Model
    from parascribe.experiments.study import Study

    study = Study.of(Model(model), data, split, images, features)
    yield study
    raise Exit(1 if study.errors else 0)


@analyze.command()
def reconstruct(
    data: Data,
    model: ModelName = None,
    split: Split = None,
    images: Images = None,
    features: Features = None,
    show: Annotated[int, Option(min=0, help="How many paragraphs to print.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Score MEG's copies of paragraphs against the originals."""
    from parascribe.experiments import codes
    from parascribe.experiments.score_report import score_table

    with _studying(data, model, split, images, features) as study:
        scored = codes.reconstruct(study)
        print(json.dumps(scored.summary()) if as_json else score_table(scored))
        shown = scored.items[: 0 if as_json else show]
        for item, copy in zip(shown, scored.result.paragraphs, strict=False):
            print(f"\noriginal: {' '.join(item.texts[0].split())}\ncopy:     {copy}")


@analyze.command()
def similar(
    data: Data,
    sentence: Annotated[str, Argument(help="One of the data set's sentences, or your own.")],
    model: ModelName = None,
    split: Split = None,
    images: Images = None,
    features: Features = None,
    top: Annotated[int, Option(min=1, help="How many sentences.")] = 10,
) -> None:
    """List the sentences nearest to one in MEG's space."""
    from parascribe.experiments import codes

    with _studying(data, model, split, images, features) as study:
        for cosine, text, picture in codes.similar(study, sentence, top):
            print(f"{cosine:.3f}  {text}  ({picture})")


@analyze.command("map")
def sentence_map(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="A folder for map.png and map.html.")],
    model: ModelName = None,
    split: Split = None,
    images: Images = None,
    features: Features = None,
) -> None:
    """Draw a t-SNE map of the sentence codes."""
    from parascribe.experiments.sentence_map import draw_map

    with _studying(data, model, split, images, features) as study:
        draw_map(study, output)
        print(output / "map.png", output / "map.html", sep="\n")


@analyze.command()
def lengths(
    data: Data,
    model: ModelName = None,
    split: Split = None,
    images: Images = None,
    features: Features = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Score paragraphs from 50 words shorter to 50 longer than their references."""
    from parascribe.experiments.lengths import sweep_lengths

    with _studying(data, model, split, images, features) as study:
        sweep = sweep_lengths(study)
        print(json.dumps(vars(sweep)) if as_json else sweep.table())
        if plot:
            sweep.plot(plot)


@analyze.command()
def retrieval(
    data: Data,
    model: ModelName = None,
    split: Split = None,
    images: Images = None,
    features: Features = None,
    gallery: Annotated[
        list[Path] | None, Option(help="A folder of further pictures to search among.")
    ] = None,
    size: Annotated[int | None, Option(min=1, help="Cut the gallery to this many in all.")] = None,
    against: Annotated[
        list[str] | None, Option(help="Another model for the text method, such as NoReg.")
    ] = None,
    plot: Plot = None,
    as_json: AsJson = False,
) -> None:
    """Measure how often each search method finds a paragraph's own picture."""
    from parascribe.captioners.trained import Model
    from parascribe.experiments.retrieval import measure_retrieval

    with _studying(data, model, split, images, features) as study:
        measured = measure_retrieval(study, gallery or [], size, list(map(Model, against or [])))
        print(json.dumps(measured.hit_rates()) if as_json else measured.table())
        if plot:
            measured.plot(plot)
