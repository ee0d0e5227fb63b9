"""Loading of an estimate that was saved without a discovery result."""

import json
import os
from pathlib import Path

import msgspec

from equiclass.effects.dose_response import DoseResponse
from equiclass.effects.mediation import Mediation
from equiclass.effects.results import Effect
from equiclass.effects.survival_curves import SurvivalCurves
from equiclass.errors import InputError
from equiclass.formats.output import PathLike
from equiclass.storage import records, schema

AnyEstimate = Effect | Mediation | DoseResponse | SurvivalCurves
"""The estimates that have `save` and `report`."""


class _SavedMediation(msgspec.Struct):
    direct: schema.SavedEffect
    indirect: schema.SavedEffect
    total: schema.SavedEffect
    mediators: tuple[str, ...]
    affected_confounders: tuple[str, ...]


def load_estimate(path: PathLike) -> AnyEstimate:
    """Load an estimate that its `save` method wrote, or that a command printed with `--json`.

    Parameters
    ----------
    path : str or path-like
        The JSON file.

    Returns
    -------
    Effect, Mediation, DoseResponse or SurvivalCurves
        The estimate, without the `warnings` of a discovery result.

    Raises
    ------
    InputError
        If the file is unreadable, or is not an estimate.

    Examples
    --------
    >>> import equiclass as eq
    >>> from tempfile import TemporaryDirectory
    >>> from equiclass.simulate import simulate
    >>> data, dag = simulate(eq.Graph.parse("X -> Y"), 500)
    >>> effect = eq.effect(dag, data, "X", "Y")
    >>> with TemporaryDirectory() as directory:
    ...     effect.save(f"{directory}/effect.json")
    ...     loaded = eq.load_estimate(f"{directory}/effect.json")
    >>> loaded == effect
    True
    """
    name = repr(os.fspath(path))
    try:
        estimate = _decode_estimate(json.loads(Path(path).expanduser().read_bytes()))
        str(estimate)  # detects a corrupt file now instead of at first use
    except OSError as error:
        message = f"Can't read {name}: {error.strerror}."
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        message = f"{name} is not a saved estimate: {error}"
    else:
        return estimate
    raise InputError(message, parameter="path", value=path)


def _decode_estimate(record: object) -> AnyEstimate:
    match record:
        case {"saved": _}:
            raise ValueError("it is a discovery result, which `load()` reads")
        case {"mediators": _}:
            saved = msgspec.convert(record, _SavedMediation)
            direct, indirect, total = map(
                records.decode_effect, (saved.direct, saved.indirect, saved.total)
            )
            return Mediation(direct, indirect, total, saved.mediators, saved.affected_confounders)
        case {"doses": _}:
            return records.decode_curve(msgspec.convert(record, schema.SavedDoseResponse))
        case {"times": _}:
            curves = msgspec.convert(record, schema.SavedSurvivalCurves)
            return records.decode_survival_curves(curves)
    return records.decode_effect(msgspec.convert(record, schema.SavedEffect))
