"""The kernel's Python source as machine code.

Numba types each function and translates it for LLVM. Left to itself it would also optimise each
and make machine code of it, with all that it calls, which takes most of a minute.
"""

import math
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import callconv, codegen, registry, types
from numba.extending import register_jitable
from numba.np.arrayobj import get_cfarray_intrinsic

from torquewatch.monitor.build.marks import MARKED
from torquewatch.monitor.kernel.state import SIGNALS, KernelState, Setup
from torquewatch.monitor.kernel.step import run

ENTRY = "kernel_run"
# Every index is checked. Nothing can allocate, since there is no runtime to do it. There is no
# fast-math, which would drop the checks for nan.
OPTIONS = {
    "boundscheck": True,
    "error_model": "kernel",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
}
FROM_LIBM = {*vars(math), "fmax", "fmin"}
STATE_WORDS, TRACE_WORDS = KernelState.dtype.itemsize // 8, SIGNALS.itemsize // 8
WORDS, COUNT = types.CPointer(types.float64), types.int64
RECORDS = [numba.from_dtype(record.dtype) for record in (Setup, KernelState)]
SIGNATURE = COUNT(*RECORDS, WORDS, WORDS, COUNT, COUNT, WORDS, COUNT)
_array = get_cfarray_intrinsic("C", None)


def _entry(
    setup: Any, state: Any, words: Any, rows: Any, count: int, width: int, trace: Any, room: int
) -> int:
    """As `calls.c` declares it."""
    flat, table = _array(words, STATE_WORDS), _array(rows, (count, width))
    return run(setup, state, flat, table, _array(trace, (room, TRACE_WORDS)))


class _Division(callconv.ErrorModel):  # type: ignore[misc]
    """A float divided by zero is inf or nan, as in NumPy. An integer has no such value."""

    raise_on_fp_zero_division = True

    def fp_zero_division(self, builder: Any, exc_args: Any = None, loc: Any = None) -> bool:
        return "integer" in exc_args[0] and bool(super().fp_zero_division(builder, exc_args, loc))


def translated() -> Any:
    """Return one module with `ENTRY` and all that it calls, the same for every processor.

    This leaves Numba unable to run what it compiles, so it needs a process of its own.
    """
    whole = llvm.parse_assembly("")

    class Gathering(codegen.JITCodeLibrary):  # type: ignore[misc]
        def add_llvm_module(self, module: Any) -> None:
            whole.link_in(module)

        def finalize(self) -> None:
            self._finalized = True

    callconv.error_models["kernel"] = _Division
    context = registry.cpu_target.target_context
    context.refresh()
    context.codegen()._library_class = Gathering
    context.codegen().set_env = lambda *_: None  # It would write to the machine code.
    for marked in MARKED:
        register_jitable(**OPTIONS)(marked)
    result = numba.njit(SIGNATURE, **OPTIONS)(_entry).overloads[SIGNATURE.args]
    whole.get_function(result.fndesc.mangled_name).name = ENTRY
    return whole


def machine_code(module: Any, triple: str) -> bytes:
    """Return an object file for every processor of a family. No multiply and add are fused, so
    all of them round alike."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(
        opt=3, reloc="pic", codemodel="small"
    )
    module.triple, module.data_layout = triple, str(machine.target_data)
    for part in (*module.functions, *module.global_variables):
        if part.name == ENTRY:
            part.visibility = "hidden"
        elif not part.is_declaration:
            part.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    needed = {part.name for part in module.functions if part.is_declaration}
    if foreign := {name for name in needed - FROM_LIBM if not name.startswith("llvm.")}:
        raise TypeError(f"The kernel may call only the C library's maths, not {sorted(foreign)}.")
    code: bytes = machine.emit_object(module)
    return code
