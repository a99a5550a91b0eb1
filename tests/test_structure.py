"""Imports point one way: a package may use only those before it, and there is no circle."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import parascribe

ROOT = Path(parascribe.__file__).parent
LAYERS = """core data vision metrics models generation verification captioners collection retrieval
documents training experiments server cli __main__""".split()
FILES = {
    ".".join(("parascribe", *file.relative_to(ROOT).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): file
    for file in ROOT.rglob("*.py")
}
PUBLIC = {n: f"parascribe.{module}" for module, names in parascribe._MODULES.items() for n in names}


def imported(source, package="parascribe"):
    """The modules that `source` imports, however and wherever it does so."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            for name in (alias.name for alias in node.names):
                owner = PUBLIC.get(name) if base == "parascribe" else base
                found.add(f"{base}.{name}" if f"{base}.{name}" in FILES else owner)
    return found & FILES.keys() - {"parascribe"}


def test_every_form_of_import_is_seen():
    source = "from parascribe import cli, train\nimport parascribe.data\nfrom .core import hub"
    modules = {"cli", "training.pipeline", "data", "core.hub"}
    assert imported(source) == {f"parascribe.{module}" for module in modules}


def test_imports_point_one_way():
    uses = {
        name: imported(
            file.read_text("utf-8"), ".".join(file.parent.relative_to(ROOT.parent).parts)
        )
        for name, file in FILES.items()
        if name != "parascribe"
    }
    layer = {name: LAYERS.index(name.split(".")[1]) for name in uses}
    assert [(a, b) for a in uses for b in uses[a] if layer[b] > layer[a]] == []
    TopologicalSorter(uses).prepare()  # raises on a circle


def test_help_imports_nothing_heavy():
    script = "import sys, parascribe.cli; print({'torch', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
