"""Loops compiled by Numba once, and from then on loaded as machine code without it.

Importing Numba and reading its own cache takes longer than scoring a thousand captions. So a kernel
is held to what needs no runtime library: it takes integers, contiguous arrays and named tuples of
them, allocates nothing, raises nothing, and returns an integer. It runs without the GIL.
"""

import ctypes
import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from types import FunctionType
from typing import Any, ParamSpec

import llvmlite
import llvmlite.binding as llvm
import numpy as np

from parascribe.core.errors import ParascribeError
from parascribe.core.files import cache_folder, write_bytes

P = ParamSpec("P")
FORMAT_VERSION = 1
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}  # division by zero raises nothing
_loading = threading.Lock()


def kernel(function: Callable[P, int]) -> Callable[P, int]:
    """Compile `function`, with the plain functions that it calls, when it is first used."""
    entries: dict[str, Any] = {}

    @wraps(function)
    def call(*arguments: P.args, **_: P.kwargs) -> int:
        slots: list[int] = []
        names: dict[str, Any] = {"function": function}
        source = ", ".join(_flatten(argument, slots, names) for argument in arguments)
        with _loading:
            if source not in entries:
                entries[source] = _load(f"lambda pointers, numbers: function({source})", names)
        packed = (ctypes.c_int64 * len(slots))(*slots)
        return entries[source](packed, packed)

    return call


def _flatten(value: Any, slots: list[int], names: dict[str, Any]) -> str:
    """Add `value` to `slots` as addresses and sizes. Returns the expression that rebuilds it."""
    first = len(slots)
    if isinstance(value, np.ndarray):
        if not value.flags.c_contiguous:
            raise ValueError("a kernel's arrays must be contiguous")
        slots += value.ctypes.data, *value.shape
        names[kind := value.dtype.type.__name__] = value.dtype.type
        shape = "".join(f"numbers[{slot}]," for slot in range(first + 1, len(slots)))
        return f"carray(pointers[{first}], ({shape}), {kind})"
    if isinstance(value, tuple):
        named: Any = type(value)
        names[named.__name__] = named
        fields = (
            f"{field}={_flatten(getattr(value, field), slots, names)}" for field in named._fields
        )
        return f"{named.__name__}({', '.join(fields)})"
    slots.append(int(value))
    return f"numbers[{first}]"


def _load(source: str, names: dict[str, Any]) -> Any:
    functions = _with_callees(names["function"])
    # The name changes with the code, its constants, and whatever else shapes the machine code.
    versions = FORMAT_VERSION, sys.version, llvmlite.__version__, llvm.get_process_triple()
    key = hashlib.sha256(repr((versions, source, *map(_essence, functions))).encode()).hexdigest()
    symbol = f"{functions[0].__name__.strip('_')}_{key[:16]}"
    path, stored = cache_folder() / "kernels" / symbol, b""
    with suppress(OSError):
        stored = path.read_bytes()
    checksum, code = stored[:32], stored[32:]
    if checksum != hashlib.sha256(code).digest():  # absent or damaged
        compiled = _compile(source, names, functions)
        if not (code := _standing_alone(compiled, symbol)):
            return lambda *slots: _ENTRY(compiled.address)(*slots)
        with suppress(ParascribeError):  # it is compiled again next time
            write_bytes(path, hashlib.sha256(code).digest() + code)
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _ENTRY(_engine().get_function_address(symbol))


def _globals(function: FunctionType) -> list[object]:
    return [function.__globals__.get(name) for name in function.__code__.co_names]


def _with_callees(function: FunctionType) -> list[FunctionType]:
    callees = (value for value in _globals(function) if isinstance(value, FunctionType))
    return [function, *(each for callee in callees for each in _with_callees(callee))]


def _essence(function: FunctionType) -> tuple[object, ...]:
    code = function.__code__
    numbers = [value for value in _globals(function) if isinstance(value, int | float | np.number)]
    return code.co_code, code.co_consts, code.co_names, numbers


def _compile(source: str, names: dict[str, Any], functions: list[FunctionType]) -> Any:
    from numba import carray, cfunc, types

    for function in functions:
        _let_numba_call(function)
    signature = types.int64(types.CPointer(types.voidptr), types.CPointer(types.int64))
    return cfunc(signature, **_OPTIONS)(eval(source, names | {"carray": carray}))


def _standing_alone(compiled: Any, symbol: str) -> bytes:
    """The object code; or none if it calls into Numba, as some release of it may decide to."""
    module = llvm.parse_assembly(compiled.inspect_llvm())
    # With one way in, LLVM can see that nothing is raised, and drops the calls into Python.
    for part in (*module.functions, *module.global_variables):
        if part.name == compiled.native_name:
            part.name = symbol
        elif not part.is_declaration and not part.name.startswith("llvm."):
            part.linkage = "internal"
    machine = _machine()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    builder.getModulePassManager().run(module, builder)
    outside = (
        part.name for part in (*module.functions, *module.global_variables) if part.is_declaration
    )
    return machine.emit_object(module) if all(name.startswith("llvm.") for name in outside) else b""


@cache
def _let_numba_call(function: FunctionType) -> None:
    from numba.extending import register_jitable

    register_jitable(forceinline=True, **_OPTIONS)(function)


def _machine() -> Any:
    """As Numba's own, but for any CPU of this kind, since computers may share a home folder."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(opt=3, reloc=relocation, codemodel="jitdefault", jit=True)


@cache
def _engine() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
