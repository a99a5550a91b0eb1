"""parascribe train, compare, export and recipes"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from parascribe.cli.options import Features, Images, JoinCaptions
from parascribe.core.errors import UsageError

Data = Annotated[
    Path, Argument(help="A folder of pictures with .txt beside them, or a data set file.")
]
Epochs = Annotated[int | None, Option(min=0, help="Epochs for each stage.")]
Size = Annotated[Literal["cpu", "paper"] | None, Option(help="paper: the published sizes.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting of the recipe.")
]


def train(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="The run's folder; --model accepts it.")],
    recipe: Annotated[str | None, Option(help="A recipe's name, or a TOML file.")] = None,
    images: Images = None,
    features: Features = None,
    epochs: Epochs = None,
    size: Size = None,
    assignments: Assignments = None,
    glove: Annotated[
        Path | None, Option(help="Word vectors to start from, in GloVe's format.")
    ] = None,
    join_captions: JoinCaptions = False,
    start_from: Annotated[
        str | None, Option("--from", help="Fine-tune this model, such as bundled.")
    ] = None,
    text_only: Annotated[bool, Option("--text-only", help="Learn from the texts alone.")] = False,
    add: Annotated[
        list[str] | None, Option(metavar="NAME=PATH", help="A further data set to learn from.")
    ] = None,
) -> None:
    """Train a model on your own pictures and text. The same command resumes a stopped run."""
    from parascribe.core.plugins import plugin_options
    from parascribe.core.progress import log
    from parascribe.training import pipeline

    flags = {"text.glove": glove, "data.join_captions": join_captions, "data.text_only": text_only}
    for assignment in add or []:
        name, equals, path = assignment.partition("=")
        if not (equals and name.isidentifier() and name != "data"):
            raise UsageError(f"--add {assignment}: expected NAME=PATH")
        flags[f"extra.{name}.path"] = Path(path)
    settings = _settings(assignments, {**flags, "size": size})
    run = pipeline.train(
        data,
        output,
        recipe,
        images=images,
        features=features,
        epochs=epochs,
        start_from=start_from,
        settings=settings,
    )
    plugins = plugin_options(run.recipe.network.kind, run.recipe.vision.encoder)
    log.info("Done. Try it: parascribe%s describe --model %s PICTURE", plugins, output)
    raise Exit(1 if run.unusable_pictures else 0)


def compare(
    data: Data,
    recipes: Annotated[
        list[str], Argument(help="Recipes, each with any changes: paracnn paracnn:kernel=3,seed=1")
    ],
    output: Annotated[Path, Option("--output", "-o", help="A folder for the runs and the report.")],
    images: Images = None,
    features: Features = None,
    epochs: Epochs = None,
    size: Size = None,
    assignments: Assignments = None,
    join_captions: JoinCaptions = False,
) -> None:
    """Train several recipes on one data set, and score them side by side on its test split."""
    from parascribe.experiments import comparison

    flags = {"data.images": images, "data.features": features, "data.join_captions": join_captions}
    settings = {} if epochs is None else {"epochs": epochs}
    settings |= _settings(assignments, {**flags, "size": size})
    if report := comparison.compare(data, recipes, output, settings):
        print(report)


def export(
    run: Annotated[str, Argument(help="A finished run's folder.")],
    output: Annotated[Path, Option("--output", "-o", help="A new or empty folder.")],
    license: Annotated[str | None, Option(help="For the card: apache-2.0, mit and so on.")] = None,
    scores: Annotated[
        Path | None, Option(help="For the card: what evaluate --json printed.")
    ] = None,
    dataset: Annotated[str | None, Option(help="The name of the data set of those scores.")] = None,
) -> None:
    """Copy a trained model to a small folder that stands alone, with a model card."""
    if dataset and not scores:
        raise UsageError("--dataset goes with --scores")
    from parascribe.core.progress import log
    from parascribe.training import exporting

    exporting.export(run, output, license=license, scores=scores, dataset=dataset)
    size = sum(file.stat().st_size for file in output.rglob("*") if file.is_file())
    log.info("Wrote %s, %.1f MB. Say in its README.md what it was trained on.", output, size / 1e6)


def recipes(
    name: Annotated[str | None, Argument(help="Show every setting of this recipe.")] = None,
    size: Size = None,
) -> None:
    """List the built-in recipes."""
    from parascribe.training.recipes import BUILT_IN, load_recipe, recipe_names

    if name is None:
        for known in recipe_names():
            about = (BUILT_IN / f"{known}.toml").read_text("utf-8").partition("\n")[0]
            print(f"{known:30}{about.removeprefix('# ')}")
    else:
        recipe = load_recipe(name, _settings([], {"size": size}))
        for key, value in recipe.flat().items():
            print(f"{key} = {json.dumps(value, ensure_ascii=False)}")


def _settings(assignments: list[str] | None, flags: dict[str, Any]) -> dict[str, Any]:
    from parascribe.training.recipes import parse_assignments

    given = {key: value for key, value in flags.items() if value}
    return given | parse_assignments(assignments or [])
