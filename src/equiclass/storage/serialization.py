"""Writing and loading of results.

A saved result is the JSON record of the result, plus the key `saved`. Loading reads only `nodes`,
`edges` and `saved`, so the other keys can change freely.
"""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import msgspec
import numpy as np

from equiclass.diagnostics.assumption_checks import Checks
from equiclass.effects.estimators import Moments
from equiclass.errors import InputError
from equiclass.formats.json_values import to_json_value
from equiclass.formats.output import PathLike, write_text
from equiclass.input_types import TableLike
from equiclass.jit.blas import limit_blas_threads
from equiclass.pipeline.fit import DagFit, Fit
from equiclass.pipeline.problem import prepare_lag_matrix
from equiclass.result import Discovery, ResultCache
from equiclass.storage import records
from equiclass.storage.fit_encoding import MAX_MOMENT_VARIABLE_COUNT, decode_fit, encode_fit
from equiclass.storage.migrations import migrate_state
from equiclass.storage.schema import SavedMoments, SavedResult, SavedState
from equiclass.tables.covariance import CovarianceTable
from equiclass.tables.fingerprint import compute_fingerprint
from equiclass.tables.restore import restore_table
from equiclass.tables.table import Table

FORMAT_VERSION = 3
"""The version that is written. Every earlier one is read too."""


def write_result(result: Discovery, public_record: Mapping[str, object], path: PathLike) -> None:
    """Write `public_record` to `path`, with the state of `result` under the key `saved`."""
    stability, moments = result.last_stability, _select_saved_moments(result)
    saved = SavedState(
        version=FORMAT_VERSION,
        written_by=f"equiclass {version('equiclass')}",
        options=records.encode_options(result.options),
        data=records.encode_data_summary(result.data),
        fingerprint=result.fingerprint,
        timed_out=result.timed_out,
        fit=encode_fit(result.fit),
        checks=list(map(records.encode_check, result.checks)),
        effects=list(map(records.encode_effect, result.kept_effects)),
        dose_responses=list(map(records.encode_curve, result.cache.curves.values())),
        survival_curves=list(
            map(records.encode_survival_curves, result.cache.survival_curves.values())
        ),
        stability=None if stability is None else records.encode_stability(stability),
        moments=None if moments is None else _encode_moments(moments),
    )
    record = {**public_record, "saved": to_json_value(saved)}
    write_text(path, json.dumps(record, allow_nan=False) + "\n")


def _select_saved_moments(result: Discovery) -> Moments | None:
    """Return the covariances if they are sufficient statistics, and are safe to disclose."""
    table = result.table
    if table is None:
        return result.cache.moments
    if isinstance(table, CovarianceTable):
        return Moments.from_table(table)
    is_iid = table.groups is None and table.experiments is None and result.fit.time is None
    is_iid = is_iid and table.weights_name is None and not table.follow_up
    is_complete = table.values.shape[1] == table.row_count and not table.has_missing_values
    # The covariances of few rows would nearly disclose the rows.
    is_small = (
        len(table.names) <= MAX_MOMENT_VARIABLE_COUNT and 2 * len(table.names) < table.row_count
    )
    if not (result.fit.model == "gaussian" and is_iid and is_complete and is_small):
        return None
    scales = np.abs(table.values).max(1)
    deviations = np.array([(column / s).std() * s for column, s in zip(table.values, scales)])
    return Moments(table.names, table.row_count, deviations, table.correlation)


def _encode_moments(moments: Moments) -> SavedMoments:
    correlations = moments.correlation[np.triu_indices(len(moments.names), 1)]
    return SavedMoments(moments.deviations.tolist(), correlations.tolist())


def _decode_moments(saved: SavedMoments, names: tuple[str, ...], row_count: int) -> Moments:
    correlation, upper_indices = np.eye(len(names)), np.triu_indices(len(names), 1)
    correlation[upper_indices] = correlation[upper_indices[::-1]] = saved.correlations
    return Moments(names, row_count, np.reshape(saved.deviations, len(names)), correlation)


def load(
    path: PathLike, data: TableLike | None = None, *, reading: Mapping[str, object] | None = None
) -> Discovery:
    """Load a result that `Discovery.save` wrote.

    Loading executes no code from the file.

    Parameters
    ----------
    path : str or path-like
        The saved JSON file.
    data : path, data frame, Arrow table, dict of arrays or 2-D array, optional
        The data that were passed to `discover`. A new stability analysis needs them, as do new
        effects unless the file contains the covariances.
    reading : mapping, optional
        The options for parsing `data` that were passed to `discover`.

    Returns
    -------
    Discovery
        The result, with its saved checks, effects and stability analysis.

    Raises
    ------
    InputError
        If the file is unreadable, corrupt or of an unsupported format version, or if the
        fingerprint of `data` differs from the saved one.

    Examples
    --------
    >>> import equiclass as eq
    >>> from tempfile import TemporaryDirectory
    >>> from equiclass.simulate import simulate
    >>> result = eq.discover(simulate(eq.Graph.parse("A -> C <- B"), 500).data)
    >>> with TemporaryDirectory() as directory:
    ...     result.save(f"{directory}/result.json")
    ...     loaded = eq.load(f"{directory}/result.json")
    >>> loaded.graph == result.graph
    True
    """
    name = repr(os.fspath(path))
    record = _read_record(path, name)
    try:
        saved = msgspec.convert(record, SavedResult)
        migrate_state(saved.saved)
        result = _decode_result(saved)
        str(result)  # detects a corrupt file now instead of at first use
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        zlib.error,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{name} is damaged: {cause}", parameter="path", value=path) from None
    if data is None:
        return result
    table, fit = _attach_table(result, data, reading)
    return _decode_result(saved, table, fit)


def _read_record(path: PathLike, name: str) -> object:
    """Return the JSON in `path`, if it is a saved result of a supported format version."""
    try:
        record = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        message = f"Can't read {name}: {error.strerror}."
    except (ValueError, RecursionError) as error:
        message = f"{name} is not a saved result: {error}"
    else:
        if not isinstance(record, dict) or not isinstance(record.get("saved"), dict):
            message = f"{name} is not a saved result. Write one with `save()`."
        elif (format_version := record["saved"].get("version")) in range(1, FORMAT_VERSION + 1):
            return record
        else:
            message = (
                f"{name} has format version {format_version!r}, but this equiclass reads up to "
                f"{FORMAT_VERSION}."
            )
    raise InputError(message, parameter="path", value=path)


def _decode_result(
    saved_result: SavedResult, table: Table | None = None, fit: Fit | None = None
) -> Discovery:
    saved, options = saved_result.saved, records.decode_options(saved_result.saved.options)
    edges = [(edge.source, edge.target, edge.edge_type) for edge in saved_result.edges]
    graph = records.build_graph(saved_result.nodes, edges)
    effects = map(records.decode_effect, saved.effects)
    cache = ResultCache(
        checks=Checks(map(records.decode_check, saved.checks)),
        effects={(effect.cause, effect.outcome, effect.meaning): effect for effect in effects},
        moments=None
        if saved.moments is None
        else _decode_moments(saved.moments, graph.nodes, saved.data.row_count),
        curves={curve.meaning: records.decode_curve(curve) for curve in saved.dose_responses},
        survival_curves={
            (curves.cause, curves.outcome): records.decode_survival_curves(curves)
            for curves in saved.survival_curves
        },
        fingerprint=saved.fingerprint,
    )
    fit = fit or decode_fit(saved.fit, graph, options.knowledge.exogenous)
    data = records.decode_data_summary(saved.data)
    result = Discovery(fit, options, data, saved.timed_out, table, cache)
    if saved.stability:
        cache.stability = records.decode_stability(saved.stability, *result.stability_inputs)
    return result


@limit_blas_threads()
def _attach_table(
    result: Discovery, data: TableLike, reading: Mapping[str, object] | None
) -> tuple[Table, Fit]:
    """Return the table that `result` came from, and its fit with what only the rows give."""
    options, fit = result.options, result.fit
    table = restore_table(
        data, result.data, reading, options.time, options.weights, options.survival
    )
    if fit.time is not None:
        lag_matrix = prepare_lag_matrix(table, replace(result.options, lags=fit.time.max_lag))
        table, fit = lag_matrix.series_table, replace(fit, lag_matrix=lag_matrix)
        if isinstance(fit, DagFit):
            fit = replace(fit, lag_covariance=lag_matrix.lag_covariance)
    if compute_fingerprint(table) != result.fingerprint:
        raise InputError(
            "These are not the data that the result was found from: their fingerprint differs.",
            parameter="data",
            value=data,
        )
    return table, fit
