"""The time of each estimand at 20 covariates and 5,000 rows, beside statsmodels.

The peer is given the true linear terms, whereas equiclass selects its own. For a censored time, the
peer standardises a Cox model, and gives no interval. `estimate` shows whether both agree.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import equiclass as eq
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload

ROW_COUNT, MEDIATION_DRAW_COUNT = 5000, 200
COVARIATES = [f"C{index}" for index in range(20)]
CONTROLS = " + ".join(COVARIATES)
DOSES, TIMES, SURVIVAL = np.linspace(-2, 2, 11), np.linspace(0.1, 1, 10), {"T": "event"}


def simulate_table(seed):
    """Return the causes X and B, the mediator M of B, and the outcomes Y, E and T."""
    rng = np.random.default_rng(seed)
    covariates = rng.normal(size=(len(COVARIATES), ROW_COUNT))
    index, (x, m, y) = 0.15 * covariates.sum(0), rng.normal(size=(3, ROW_COUNT))
    b = (rng.random(ROW_COUNT) < expit(index)).astype(int)
    x, m = x + index, m + index + b
    time, end = rng.exponential(np.exp(0.5 * b - index)), rng.exponential(2, ROW_COUNT)
    columns = {"X": x, "B": b, "M": m, "Y": x + b + m + index + y}
    columns |= {"E": (rng.random(ROW_COUNT) < expit(0.5 * x + index)).astype(int)}
    columns |= {"T": np.minimum(time, end), "event": (time <= end).astype(int)}
    columns["w"] = rng.uniform(1, 3, ROW_COUNT)
    return pd.DataFrame(dict(zip(COVARIATES, covariates)) | columns)


def build_equiclass(function_name, edges, *arguments, select=lambda e: e.mean, **options):
    """Return the call of `function_name` under `edges`, with every node confounded."""
    nodes = eq.Graph.parse(edges).nodes
    graph = "; ".join([edges, *(f"{name} -> {node}" for name in COVARIATES for node in nodes)])
    columns = [*COVARIATES, *nodes, *options.get("survival", {}).values()]
    columns += ["w"] if "weights" in options else []
    return Implementation(
        lambda table: getattr(eq, function_name)(graph, table, *arguments, **options),
        lambda table: table[columns],
        lambda _, output: select(output),
    )


def fit_model(kind, formula, table, **options):
    from statsmodels.formula import api

    return getattr(api, kind)(f"{formula} + {CONTROLS}", table, **options).fit(cov_type="HC1")


def average_by_ols(formula, setting_pairs, table):
    """Return the last mean difference between a pair of settings; None stands for no setting."""
    from patsy import dmatrix

    fit = fit_model("ols", formula, table)
    terms = f"{formula.partition('~')[2]} + {CONTROLS}"
    for treatment, reference in setting_pairs:
        combination = np.asarray(dmatrix(terms, table.assign(**treatment))).mean(0)
        if reference:
            combination -= np.asarray(dmatrix(terms, table.assign(**reference))).mean(0)
        value = fit.t_test(combination).effect[0]
    return value


def estimate_peer_ratio(table):
    from statsmodels.genmod.families import Binomial

    fit = fit_model("glm", "E ~ X", table, family=Binomial())
    reference, treatment = (
        fit.get_prediction(table.assign(X=dose), which="mean", average=True) for dose in (0, 1)
    )
    return (treatment.predicted / reference.predicted).item()


def estimate_peer_tertiles(table):
    tertiles = table.groupby(pd.qcut(table["C0"], 3), observed=True)
    return [fit_model("ols", "Y ~ X", rows).params["X"] for _, rows in tertiles][-1]


def estimate_peer_mediation(table):
    from statsmodels.formula.api import ols
    from statsmodels.stats.mediation import Mediation

    models = ols(f"Y ~ B * M + {CONTROLS}", table), ols(f"M ~ B + {CONTROLS}", table)
    return Mediation(*models, "B", "M").fit(n_rep=MEDIATION_DRAW_COUNT).ACME_tx.mean()


def estimate_peer_survival(times, table):
    """Return the standardised survival probabilities, with shape (2, len(times))."""
    from statsmodels.duration.hazard_regression import PHReg

    fit = PHReg(table["T"], table[["B", *COVARIATES]], table["event"]).fit()
    hazards = fit.baseline_cumulative_hazard_function[0](times)
    ratios = np.exp(table[COVARIATES].to_numpy() @ fit.params[1:])
    return np.exp(-np.outer([1, np.exp(fit.params[0])], hazards)[..., None] * ratios).mean(2)


MEDIATION_EDGES = "B -> M -> Y; B -> Y"
IMPLEMENTATIONS = {
    "contrast": (
        build_equiclass("effect", "X -> Y", "X", "Y", contrast=(0, 1)),
        partial(average_by_ols, "Y ~ X", [({"X": 1}, {"X": 0})]),
    ),
    "dose-response curve": (
        build_equiclass(
            "estimate_dose_response", "X -> Y", "X", "Y", doses=DOSES, select=lambda c: c.values[-1]
        ),
        partial(average_by_ols, "Y ~ X", [({"X": dose}, None) for dose in DOSES]),
    ),
    "risk ratio": (
        build_equiclass("effect", "X -> E", "X", "E", contrast=(0, 1), ratio=True),
        estimate_peer_ratio,
    ),
    "tertiles": (
        build_equiclass(
            *("effect", "X -> Y", "X", "Y"),
            within="C0",
            select=lambda effect: [*effect.subgroups.values()][-1].mean,
        ),
        estimate_peer_tertiles,
    ),
    "weights": (
        build_equiclass("effect", "X -> Y", "X", "Y", weights="w"),
        lambda table: fit_model("wls", "Y ~ X", table, weights=table["w"]).params["X"],
    ),
    "mediation": (
        build_equiclass(
            "estimate_mediation", MEDIATION_EDGES, "B", "Y", "M", select=lambda m: m.indirect.mean
        ),
        estimate_peer_mediation,
    ),
    "joint effect": (
        build_equiclass("estimate_joint_effect", MEDIATION_EDGES, {"B": None, "M": (0, 1)}, "Y"),
        partial(average_by_ols, "Y ~ B * M", [({"B": 1, "M": 1}, {"B": 0, "M": 0})]),
    ),
    "risk at a horizon": (
        build_equiclass("effect", "B -> T", "B", "T", survival=SURVIVAL, horizon=1),
        lambda table: -np.diff(estimate_peer_survival([1], table), axis=0).item(),
    ),
    "survival curves": (
        build_equiclass(
            *("estimate_survival_curves", "B -> T", "B", "T"),
            survival=SURVIVAL,
            times=TIMES,
            select=lambda curves: curves.values[1][-1],
        ),
        lambda table: estimate_peer_survival(TIMES, table)[1, -1],
    ),
}
WORKLOADS = []
EXTRA_WORKLOADS = [
    Workload(
        name,
        simulate_table,
        {EQUICLASS_LABEL: implementation, "statsmodels": Implementation(run_peer)},
        lambda _, value: {"estimate": value},
        seed_count=2,
        is_timed=True,
    )
    for name, (implementation, run_peer) in IMPLEMENTATIONS.items()
]
