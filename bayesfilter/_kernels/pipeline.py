"""numba's compiler, without the work that these kernels do not need.

Most of a compile is spent in Python, before LLVM starts. This uses numba's interface for custom
pipelines, so functions that are compiled elsewhere in the process are not affected.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any, ClassVar

from numba import types
from numba.core import compiler, compiler_machinery, ir, typed_passes, untyped_passes
from numba.extending import intrinsic

from bayesfilter._kernels.simd import Lanes

_Compiler: Any = compiler.CompilerBase
_Pass: Any = compiler_machinery.FunctionPass
_Inference: Any = typed_passes.NopythonTypeInference
_register: Any = compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)

_NUMBERS = types.Integer, types.Float, types.Boolean


class Pipeline(_Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        unused = self._unused_passes()
        usual = [each for each in manager.passes if each[0] not in unused]
        manager.passes.clear()
        for kind, description in usual:
            # Under fastmath, `min` in place would lead LLVM to another order of sums.
            if kind is _Inference and not self.state.flags.fastmath:
                manager.add_pass(_DirectBuiltins, "emit min and max in place")
            manager.add_pass(_RememberingInference if kind is _Inference else kind, description)
        manager.finalize()
        return [manager]

    def _unused_passes(self) -> list[type]:
        unused = []
        if not self.state.flags.nrt:
            # It fuses expressions on whole arrays, which a kernel that cannot allocate has none of.
            unused.append(typed_passes.NopythonRewrites)
        if not any(map(inspect.iscode, self.state.func_id.code.co_consts)):
            unused.append(untyped_passes.InlineClosureLikes)
        return unused


def _choice(beats: Callable[[Any, Any], Any]) -> Any:
    """The second of two numbers if it beats the first, and else the first, as in Python."""

    def choose(typing: Any, first: Any, second: Any) -> Any:
        if not (isinstance(first, _NUMBERS) and isinstance(second, _NUMBERS)):
            return None
        kind = typing.unify_types(types.unliteral(first), types.unliteral(second))

        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            compare = context.get_function(beats, types.boolean(kind, kind))
            return builder.select(compare(builder, (args[1], args[0])), args[1], args[0])

        return kind(kind, kind), build

    return intrinsic(choose)


_DIRECT = {"min": _choice(operator.lt), "max": _choice(operator.gt)}


@_register
class _DirectBuiltins(_Pass):  # type: ignore[misc]
    """numba compiles a function for `min` of each pair of types, under each set of options."""

    _name = "bayesfilter_direct_builtins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for call in block.find_exprs("call"):
                called = state.func_ir._definitions[call.func.name][0]
                is_builtin = isinstance(called, ir.Global) and called.value in (min, max)
                if is_builtin and len(call.args) == 2 and not call.kws:
                    called.value = _DIRECT[called.value.__name__]
                    called.name = "choose"
        return True


class _RememberingContext:
    """A typing context that resolves each operator only once for the same plain operands.

    numba tries every overload of the operator each time, those for strings and lists included.
    """

    _known: ClassVar[dict[Any, Any]] = {}

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        if keywords or not _is_plain_operation(function, args):
            return self._context.resolve_function_type(function, args, keywords)
        key = function, *args
        if key not in self._known:
            self._known[key] = self._context.resolve_function_type(function, args, keywords)
        return self._known[key]


def _is_plain_operation(function: Any, args: Any) -> bool:
    """Whether it is arithmetic or indexing, whose meaning no compiler option changes."""
    symbol = function.typing_key if isinstance(function, types.Function) else function
    if getattr(symbol, "__module__", None) != "_operator":
        return False
    if symbol in (operator.getitem, operator.setitem):
        return isinstance(args[0], types.Array | types.BaseTuple)
    return all(isinstance(each, (*_NUMBERS, Lanes)) for each in args)


@_register
class _RememberingInference(_Inference):  # type: ignore[misc]
    _name = "bayesfilter_type_inference"

    def run_pass(self, state: Any) -> bool:
        context = state.typingctx
        state.typingctx = _RememberingContext(context)
        try:
            return bool(super().run_pass(state))
        finally:
            state.typingctx = context
