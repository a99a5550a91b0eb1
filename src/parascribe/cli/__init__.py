"""The `parascribe` command. Each subcommand parses, calls the library, and shows the result.

Heavy libraries are imported inside the commands, so that `--help` answers at once.
"""

import logging
import os
import sys
from typing import Annotated

import typer

from parascribe import __version__
from parascribe.cli.alt import alt
from parascribe.cli.analyze import analyze
from parascribe.cli.describe import describe
from parascribe.cli.evaluate import evaluate
from parascribe.cli.search import index, search
from parascribe.cli.serve import serve
from parascribe.cli.train import compare, export, recipes, train
from parascribe.core.errors import ParascribeError, UsageError, reason
from parascribe.core.plugins import import_plugin

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (describe, alt, train, evaluate, index, search, serve, compare, export, recipes):
    app.command()(command)
app.add_typer(analyze, name="analyze")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"parascribe {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
    plugins: Annotated[
        list[str] | None,
        typer.Option(
            "--plugin",
            metavar="MODULE",
            envvar="PARASCRIBE_PLUGINS",
            help="Import this module, for a model whose network or encoder it defines.",
        ),
    ] = None,
) -> None:
    """Write a paragraph about a picture, and train such writers."""
    for module in plugins or []:
        import_plugin(module)


class _StandardError(logging.Handler):
    """Looks the stream up each time, since a progress bar replaces it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


def main(arguments: list[str] | None = None) -> None:
    log = logging.getLogger("parascribe")
    log.handlers, log.propagate = [_StandardError()], False
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="\n")
    try:
        app(arguments, prog_name="parascribe")
    except ParascribeError as error:
        log.error("error: %s", error)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except OSError as error:
        log.error("error: %s: %s", error.filename or "output", reason(error))
        sys.exit(1)
