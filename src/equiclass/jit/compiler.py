"""Numba compiler pipelines that omit the work that the kernels do not need."""

from typing import Any

from numba.core import ir, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import AnalysisPass, PassManager, register_pass

_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    typed_passes.AnnotateTypes,
    typed_passes.DumpParforDiagnostics,
)
"""The passes for `with` blocks, constant branches, literal arguments and inspection."""
_BORROWING_OPERATIONS = frozenset(
    {"build_tuple", "cast", "exhaust_iter", "getattr", "getiter", "iternext", "pair_first"}
)
"""The IR operations whose result can only refer to the memory of their operands."""


def _is_reference_counted(state: Any, numba_type: Any) -> bool:
    return bool(state.targetctx.data_model_manager[numba_type].contains_nrt_meminfo())


def _may_allocate(state: Any, statement: Any) -> bool:
    """Return whether the typed IR `statement` may create a reference-counted value."""
    if isinstance(statement, ir.SetItem | ir.StaticSetItem):
        return not isinstance(state.typemap[statement.value.name], types.Number | types.Boolean)
    if not isinstance(statement, ir.Assign):
        return isinstance(statement, ir.DynamicRaise)
    expression = statement.value
    if not isinstance(expression, ir.Expr) or expression.op in _BORROWING_OPERATIONS:
        return False
    if not _is_reference_counted(state, state.typemap[statement.target.name]):
        return False
    if expression.op in ("getitem", "static_getitem"):  # only an array index makes a copy
        index = expression.index if expression.op == "getitem" else expression.index_var
        return index is not None and _is_reference_counted(state, state.typemap[index.name])
    if expression.op == "call":
        return getattr(state.typemap[expression.func.name], "typing_key", 0) not in (enumerate, zip)
    return True


@register_pass(mutates_CFG=False, analysis_only=True)
class _OmitReferenceCounts(AnalysisPass):  # type: ignore[misc]
    """A pass that disables reference counting in a function that only borrows its arrays."""

    _name = "omit_reference_counts"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        """Disable Numba's runtime if the function neither allocates nor returns an array."""
        statements = (item for block in state.func_ir.blocks.values() for item in block.body)
        if not _is_reference_counted(state, state.return_type) and not any(
            _may_allocate(state, statement) for statement in statements
        ):
            state.targetctx = state.targetctx.subtarget(enable_nrt=False)
        return False


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A code library that builds no LLVM pass manager for a mere declaration."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)


class _LinkOnlyLibrary(_KernelLibrary):
    """A code library that skips final optimisation and machine code generation."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(CompilerBase):  # type: ignore[misc]
    """A compiler pipeline that produces machine code."""

    library_class = _KernelLibrary

    def define_pipelines(self) -> list[Any]:
        """Return Numba's default pipeline without `_UNUSED_PASSES`."""
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        manager = PassManager("kernel")
        for compiler_pass, description in DefaultPassBuilder.define_nopython_pipeline(state).passes:
            if compiler_pass is typed_passes.NativeLowering:
                manager.add_pass(_OmitReferenceCounts)
            if compiler_pass not in _UNUSED_PASSES:
                manager.add_pass(compiler_pass, description)
        manager.finalize()
        return [manager]


class InnerCompiler(KernelCompiler):
    """A compiler pipeline that stops at LLVM IR."""

    library_class = _LinkOnlyLibrary

    def compile_extra(self, function: Any) -> Any:
        """Lower `function` into a link-only library."""
        self.state.flags.no_compile = True
        return super().compile_extra(function)._replace(entry_point=function)
