"""Classes from outside the package, named by import path: "package.module:Class".

Importing a module runs its code. So only the user's own words import one, through
`import_plugin`. A stored model or run goes through `plugin_class`, which imports nothing.
"""

import inspect
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from parascribe.core.errors import ParascribeError, UsageError, reason

_MODULE = r"[^\W\d]\w*(\.[^\W\d]\w*)*"


def is_import_path(name: str) -> bool:
    return re.fullmatch(rf"{_MODULE}:[^\W\d]\w*", name) is not None


def plugin_options(*names: str) -> str:
    """What a command line needs for those of the names that are import paths."""
    modules = dict.fromkeys(name.partition(":")[0] for name in names if is_import_path(name))
    return "".join(f" --plugin {module}" for module in modules)


def import_plugin(name: str) -> None:
    """Import a module that is installed or else in the current folder."""
    if not re.fullmatch(_MODULE, module := name.partition(":")[0]) or module.endswith(".py"):
        raise UsageError(f"{name}: expected a module's name, such as my_package.networks")
    if is_new := (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        raise UsageError(f"{name}: cannot be imported ({reason(error)})") from error
    finally:
        if is_new:
            sys.path.remove(here)


def plugin_class(path: str, base: type) -> Any:
    """The subclass of `base` at `path`, in a module that has already been imported."""
    module, _, name = path.partition(":")
    if sys.modules.get(module) is None:
        raise ParascribeError(
            f"{path}: this is code from outside parascribe. If you trust it, install it and run "
            f"`parascribe --plugin {module} ...`, or in Python `import {module}` first"
        )
    found = vars(sys.modules[module]).get(name)  # getattr could make a lazy package import more
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ParascribeError(f"{path}: not a subclass of {base.__module__}.{base.__name__}")
    if inspect.isabstract(found):
        lacks = ", ".join(sorted(vars(found)["__abstractmethods__"]))
        raise ParascribeError(f"{path}: does not define {lacks}")
    return found
