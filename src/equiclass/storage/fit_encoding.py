"""Conversion between a fit and its saved form."""

import base64
import zlib
from dataclasses import replace
from typing import Any, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from equiclass.designs.summaries import ExperimentSummary, GroupSummary, LagSummary
from equiclass.designs.time_series.lag_matrix import LagCovariance
from equiclass.equivalence.constraints import EvidenceSource, OrientationConstraint
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.graphs.graph import Graph, NamePair
from equiclass.graphs.unearned_marks import orient_edges, unorient_edges
from equiclass.graphs.unrolled import format_lagged_name
from equiclass.jit import BoolMatrix, Int32Matrix
from equiclass.messages import SavedText
from equiclass.pipeline.fit import (
    BaseFit,
    CiTestSummary,
    DagFit,
    EdgeStatistics,
    Fit,
    PagFit,
    PriorSummary,
)
from equiclass.pipeline.separating_sets import MIN_LOG_P, SeparatingSets
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.posterior.mag_posterior import MagPosterior
from equiclass.storage import schema
from equiclass.storage.records import build_graph

MAX_MOMENT_VARIABLE_COUNT = 500
"""The most variables whose covariances are saved; more would dominate the file's size."""


def encode_fit(fit: Fit) -> schema.SavedFit:
    """Return the saved form of `fit`, with each message as its text."""
    saved = schema.SavedFit(
        method=fit.method,
        model=fit.model,
        constraints=None,
        best_dag=None,
        evidence=[(*p, msgspec.to_builtins(s)) for p, s in sorted(fit.edge_statistics.items())],
        reasons=sorted((*pair, str(reason)) for pair, reason in fit.reasons.items()),
        details=dict(fit.details),
        assumptions=tuple(map(str, fit.assumptions)),
        notes=tuple(map(str, fit.notes)),
        separating_sets=None
        if fit.separating_sets is None
        else _encode_separating_sets(fit.separating_sets),
        unearned=sorted(fit.unearned),
    )
    if isinstance(fit, PagFit):
        saved.best_mag = None if fit.best_mag is None else fit.best_mag.edges
        saved.mag_posterior = (
            None if fit.posterior is None else _encode_mag_posterior(fit.posterior, fit.graph)
        )
        return saved
    constraints = fit.equivalence_class.orientation_constraints
    saved.constraints = [(*edge, c.source, str(c.message)) for edge, c in constraints.items()]
    saved.class_edges = fit.graph.edges
    saved.best_dag = sorted(fit.best_dag.directed)
    saved.posterior = None if fit.posterior is None else _encode_dag_posterior(fit.posterior)
    saved.tail_probabilities = tuple((*edge, p) for edge, p in fit.tail_certainties.items())
    # Large covariances, or those of few rows, which they would nearly disclose, are not saved.
    if (moments := fit.lag_covariance) is not None:
        row_count = moments.effective_sample_size
        if len(moments.covariance) <= min(MAX_MOMENT_VARIABLE_COUNT, row_count / 2):
            saved.lag_moments = schema.SavedLagMoments(moments.covariance.tolist(), row_count)
    return saved


def decode_fit(saved: schema.SavedFit, graph: Graph, exogenous: frozenset[str]) -> Fit:
    """Return the fit that `encode_fit` saved. `graph` is the result's earned graph."""
    names, details = graph.nodes, saved.details
    time = _decode_summary(details.get("time"), LagSummary)
    lags = range(1, time.max_lag + 1) if time and saved.separating_sets else ()
    lagged_names = tuple(format_lagged_name(name, lag) for lag in lags for name in names)
    base = BaseFit(
        method=saved.method,
        model=saved.model,
        graph=graph,
        earned_graph=graph,
        unearned=_decode_unearned_edges(saved),
        edge_statistics={(a, b): msgspec.convert(s, EdgeStatistics) for a, b, s in saved.evidence},
        reasons={(a, b): SavedText(text) for a, b, text in saved.reasons},
        assumptions=tuple(map(SavedText, saved.assumptions)),
        notes=tuple(map(SavedText, saved.notes)),
        prior=_decode_summary(details.get("prior"), PriorSummary),
        groups=_decode_summary(details.get("groups"), GroupSummary),
        experiments=_decode_summary(details.get("experiments"), ExperimentSummary),
        time=time,
        ci_test=_decode_summary(details if "test" in details else None, CiTestSummary),
        separating_sets=None
        if saved.separating_sets is None
        else _decode_separating_sets(saved.separating_sets, names + lagged_names),
    )
    if saved.constraints is None:
        mags, earned_graph = saved.mag_posterior, graph
        if mags is not None:
            earned_graph = graph.with_annotations("pag", {})
            graph = build_graph(names, mags.best_pag).with_annotations("pag", {})
        return PagFit(
            **vars(replace(base, graph=graph, earned_graph=earned_graph)),
            best_mag=None if saved.best_mag is None else build_graph(names, saved.best_mag),
            posterior=None if mags is None else _decode_mag_posterior(mags, names),
        )
    if saved.best_dag is None:
        raise KeyError("best_dag")
    constraints = {
        (a, b): OrientationConstraint(cast(EvidenceSource, source), SavedText(text))
        for a, b, source, text in saved.constraints
    }
    moments = saved.lag_moments
    earned_graph = unorient_edges(graph, graph.directed & base.unearned)
    if saved.class_edges is None:
        graph = orient_edges(graph, base.unearned)
    else:
        graph = build_graph(names, saved.class_edges)
    return DagFit(
        **vars(replace(base, graph=graph, earned_graph=earned_graph)),
        equivalence_class=EquivalenceClass(graph, constraints=constraints),
        best_dag=Graph(names, saved.best_dag),
        posterior=None
        if saved.posterior is None
        else _decode_dag_posterior(saved.posterior, names, exogenous),
        tail_certainties={(a, b): p for a, b, p in saved.tail_probabilities},
        lag_covariance=None
        if moments is None
        else LagCovariance(np.array(moments.covariance), moments.effective_sample_size),
    )


def _decode_summary[Record](value: object, record_type: type[Record]) -> Record | None:
    return None if value is None else msgspec.convert(value, record_type)


def _decode_unearned_edges(saved: schema.SavedFit) -> frozenset[NamePair]:
    """Return the saved edges; in version 1, those for which PC gives a reason."""
    if saved.unearned is not None:
        return frozenset(saved.unearned)
    pairs = {frozenset(entry[:2]) for entry in saved.reasons} if saved.method == "pc" else set()
    return frozenset(edge for edge in saved.best_dag or () if frozenset(edge) in pairs)


def _encode_array(values: NDArray[Any], dtype: str) -> str:
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes())).decode()


def _decode_array(text: str, dtype: str) -> NDArray[Any]:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), dtype)


def _decode_node_pairs(text: str, node_count: int) -> Int32Matrix:
    pairs = _decode_array(text, "<i4").reshape(-1, 2).astype(np.int32)
    if pairs.min(initial=0) < 0 or pairs.max(initial=0) >= node_count:
        raise ValueError("an edge of its posterior has no node")
    return pairs


def _encode_dag_posterior(posterior: DagPosterior) -> schema.SavedDagPosterior:
    return schema.SavedDagPosterior(
        draw_count=len(posterior.is_compelled),
        chain_count=posterior.chain_count,
        pairs=_encode_array(posterior.draws.directed_edges, "<i4"),
        edge_probabilities=_encode_array(posterior.edge_probabilities, "<f8"),
        misspecified_draws=_encode_array(posterior.reoriented_draws, "<i4"),
        present=_encode_array(np.packbits(posterior.draws.edge_mask.T, axis=1), "u1"),
        compelled=_encode_array(np.packbits(posterior.is_compelled.T, axis=1), "u1"),
    )


def _decode_dag_posterior(
    saved: schema.SavedDagPosterior, names: tuple[str, ...], exogenous: frozenset[str]
) -> DagPosterior:
    pairs = _decode_node_pairs(saved.pairs, len(names))

    def decode_mask(text: str) -> BoolMatrix:
        bits = _decode_array(text, "u1").reshape(len(pairs), -(-saved.draw_count // 8))
        return np.unpackbits(bits, axis=1, count=saved.draw_count).T.astype(bool, order="C")

    return DagPosterior(
        names,
        DagDraws(pairs, decode_mask(saved.present)),
        decode_mask(saved.compelled),
        _decode_array(saved.edge_probabilities, "<f8").reshape(len(pairs)),
        _decode_array(saved.misspecified_draws, "<i4").astype(np.int64),
        saved.chain_count,
        exogenous,
    )


def _encode_mag_posterior(posterior: MagPosterior, pag: Graph) -> schema.SavedMagPosterior:
    return schema.SavedMagPosterior(
        draw_count=len(posterior.mags),
        chain_count=posterior.chain_count,
        half_edges=_encode_array(posterior.half_edges, "<i4"),
        mags=_encode_array(posterior.mags.T, "i1"),
        pags=_encode_array(posterior.pags.T, "i1"),
        best_pag=pag.edges,
    )


def _decode_mag_posterior(saved: schema.SavedMagPosterior, names: tuple[str, ...]) -> MagPosterior:
    half_edges = _decode_node_pairs(saved.half_edges, len(names))
    mags, pags = (
        _decode_array(text, "i1").reshape(len(half_edges), saved.draw_count).T
        for text in (saved.mags, saved.pags)
    )
    return MagPosterior(names, half_edges, mags, pags, saved.chain_count)


def _encode_separating_sets(sets: SeparatingSets) -> schema.SavedSeparatingSets:
    return schema.SavedSeparatingSets(
        log_p=_encode_array(np.maximum(sets.log_p, MIN_LOG_P), "<f2"),
        pairs=_encode_array(sets.pairs, "<i4"),
        sizes=_encode_array(sets.sizes, "<i2"),
        members=_encode_array(sets.members, "<i2"),
        withheld=_encode_array(sets.withheld, "<i4"),
    )


def _decode_separating_sets(
    saved: schema.SavedSeparatingSets, names: tuple[str, ...]
) -> SeparatingSets:
    return SeparatingSets(
        names,
        log_p=_decode_array(saved.log_p, "<f2"),
        pairs=_decode_array(saved.pairs, "<i4"),
        sizes=_decode_array(saved.sizes, "<i2"),
        members=_decode_array(saved.members, "<i2"),
        withheld=_decode_array(saved.withheld, "<i4"),
    )
