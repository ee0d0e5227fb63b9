"""Audit of equivalence classes and samplers against independent brute-force code."""

from importlib import import_module
from typing import TYPE_CHECKING

from equiclass.audit.finding import Finding

if TYPE_CHECKING:
    from equiclass.audit.cases import audit_case, run_audit

__all__ = ["Finding", "audit_case", "run_audit"]


def __getattr__(name: str) -> object:
    # The cases load on first use, so that importing `audit.messages` does not import the engine.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("equiclass.audit.cases"), name)
