"""Causal discovery that returns the class of graphs your data allow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from equiclass.api import discover as discover
    from equiclass.checking.check import check_graph as check_graph
    from equiclass.diagnostics.metrics import compare as compare
    from equiclass.effects.adjustment import adjustment_sets as adjustment_sets
    from equiclass.effects.mediation import estimate_joint_effect as estimate_joint_effect
    from equiclass.effects.mediation import estimate_mediation as estimate_mediation
    from equiclass.effects.survival_curves import (
        estimate_survival_curves as estimate_survival_curves,
    )
    from equiclass.effects.total_effect import effect as effect
    from equiclass.effects.total_effect import estimate_dose_response as estimate_dose_response
    from equiclass.equivalence.ancestral import AncestralClass as AncestralClass
    from equiclass.equivalence.doubled import doubled_graph as doubled_graph
    from equiclass.equivalence.equivalence_class import EquivalenceClass as EquivalenceClass
    from equiclass.equivalence.independences import independences as independences
    from equiclass.equivalence.knowledge import Knowledge as Knowledge
    from equiclass.errors import InputError as InputError
    from equiclass.errors import TooLargeError as TooLargeError
    from equiclass.formats.files import read_graph as read_graph
    from equiclass.formats.files import write_graph as write_graph
    from equiclass.graphs.graph import Graph as Graph
    from equiclass.pipeline.direction import direction as direction
    from equiclass.result import Discovery as Discovery
    from equiclass.storage.estimates import load_estimate as load_estimate
    from equiclass.storage.serialization import load as load
    from equiclass.views.pictures import draw as draw

# Names load on first use, so that `equiclass --help` never waits for Numba.
_MODULE_BY_NAME = {
    "AncestralClass": "equivalence.ancestral",
    "Discovery": "result",
    "EquivalenceClass": "equivalence.equivalence_class",
    "Graph": "graphs.graph",
    "InputError": "errors",
    "Knowledge": "equivalence.knowledge",
    "TooLargeError": "errors",
    "direction": "pipeline.direction",
    "draw": "views.pictures",
    "load": "storage.serialization",
    "load_estimate": "storage.estimates",
    "read_graph": "formats.files",
    "write_graph": "formats.files",
    "effect": "effects.total_effect",
    "estimate_dose_response": "effects.total_effect",
    "estimate_survival_curves": "effects.survival_curves",
    "adjustment_sets": "effects.adjustment",
    "estimate_joint_effect": "effects.mediation",
    "estimate_mediation": "effects.mediation",
    "check_graph": "checking.check",
    "compare": "diagnostics.metrics",
    "discover": "api",
    "doubled_graph": "equivalence.doubled",
    "independences": "equivalence.independences",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'equiclass' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"equiclass.{_MODULE_BY_NAME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
