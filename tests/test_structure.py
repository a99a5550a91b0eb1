"""Imports point one way: each layer may use only those before it."""

import ast
import subprocess
import sys
from pathlib import Path

import parascribe

LAYERS = """errors files progress streams hardware team plots description data vision model_folder
metrics models decoding writer storage describer model teacher cases outputs archive training search
analysis web cli __main__""".split()
LATE = {("describer", "model"), ("describer", "teacher")}  # `load` picks one of the two


def test_imports_point_one_way():
    root, backward = Path(parascribe.__file__).parent, set()
    for file in set(root.rglob("*.py")) - {root / "__init__.py"}:
        layer = file.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("parascribe."):
                used = node.module.split(".")[1]
                if LAYERS.index(used) > LAYERS.index(layer):
                    backward.add((layer, used))
    assert backward == LATE


def test_help_imports_nothing_heavy():
    script = "import sys, parascribe.cli; print({'torch', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
