"""Spare Numba the steps of compiling that gain nothing here.

Most of the methods replaced are private to Numba. If they go, compiling is merely slower.
"""

from typing import Any

from llvmlite import ir
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# These serve closures, comprehensions and expressions of whole arrays, which no loop has.
_UNUSED_PASSES = ("InlineClosureLikes", "NopythonRewrites")


class _LoopLibrary(JITCodeLibrary):
    """Leaves the wrapper that unpacks Python's arguments as it is: it is long, and runs once."""

    def add_ir_module(self, module: ir.Module) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class _HelperLibrary(JITCodeLibrary):
    """Only hands a helper on. Numba would make machine code of it, and again in every caller."""

    def _optimize_final_module(self) -> None:
        if not hasattr(self, "_shared_module"):  # what callers link
            super()._optimize_final_module()
            return
        self._shared_module = shared = self._final_module.clone()
        for own, linked in zip(self._final_module.functions, shared.functions, strict=True):
            if not own.is_declaration:
                own.linkage = "available_externally"  # for which LLVM makes no code
                if linked.linkage.name == "external":
                    linked.linkage = "linkonce_odr"


class LeanCompiler(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        kind = _HelperLibrary if state.flags.no_cpython_wrapper else _LoopLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        pipelines = super().define_pipelines()
        for pipeline in pipelines:
            pipeline.passes = [p for p in pipeline.passes if p[0].__name__ not in _UNUSED_PASSES]
            pipeline.finalize()
        return pipelines
