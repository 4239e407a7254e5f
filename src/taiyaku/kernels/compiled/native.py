"""Compiles a Numba function to object code, and runs that code in later processes without importing Numba.

Importing Numba and loading its own cache take most of a second, which is many times the cost of a short job.
"""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding as llvm

ENTRY_POINT_NAME = "taiyaku_entry_point"
# No kernel owns an array, so these replace Numba's weak definitions.
NO_REFERENCE_COUNTING = """
define void @NRT_incref(ptr %array) { ret void }
define void @NRT_decref(ptr %array) { ret void }
"""


def get_target_description() -> str:
    """Object code is valid wherever this is equal."""
    return f"{llvmlite.__version__} {llvm.get_process_triple()} {llvm.get_host_cpu_name()} {_get_cpu_features()}"


def compile_function(function: Callable[[Any], None], example_argument: tuple) -> bytes:
    """Return the object code of the Numba function `function`, for arguments of the type of `example_argument`."""
    import numba

    @numba.cfunc(numba.void(numba.types.CPointer(numba.typeof(example_argument))))
    def call_function(pointer: Any) -> None:
        function(pointer[0])

    module = llvm.parse_assembly(call_function.inspect_llvm())
    module.link_in(llvm.parse_assembly(NO_REFERENCE_COUNTING))
    for symbol in [*module.functions, *module.global_variables]:
        if symbol.name == call_function.native_name:
            symbol.name = ENTRY_POINT_NAME
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    # With internal linkage, LLVM removes unused arguments and Numba's exception handling.
    target_machine = _create_target_machine()
    pass_builder = llvm.create_pass_builder(target_machine, llvm.create_pipeline_tuning_options(speed_level=3))
    pass_builder.getModulePassManager().run(module, pass_builder)
    runtime_names = [f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")]
    if runtime_names:
        raise RuntimeError(f"A kernel allocates or raises, which needs Numba's runtime: {runtime_names}.")
    return target_machine.emit_object(module)


class NativeFunction:
    """The result of `compile_function`, loaded into this process."""

    def __init__(self, object_code: bytes) -> None:
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _create_target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
        self._engine.finalize_object()
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._engine.get_function_address(ENTRY_POINT_NAME))

    def bind_argument(self, argument: tuple) -> Callable[[], None]:
        """Return a call of the function that releases the GIL. The caller keeps the arrays of `argument` alive."""
        words = list(_flatten_argument(argument))
        struct = (ctypes.c_int64 * len(words))(*words)
        return lambda: self._function(struct)


def _flatten_argument(argument: tuple | np.ndarray | int) -> Iterator[int]:
    """Yield the 64-bit words of Numba's data model for nested tuples of arrays and integers."""
    if isinstance(argument, tuple):
        for item in argument:
            yield from _flatten_argument(item)
    elif isinstance(argument, np.ndarray):
        yield from (0, 0)  # no reference count and no parent object
        yield from (argument.size, argument.itemsize, argument.ctypes.data, *argument.shape, *argument.strides)
    else:
        yield argument


def _get_cpu_features() -> str:
    return llvm.get_host_cpu_features().flatten()


def _create_target_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), _get_cpu_features(), opt=3, jit=True)
