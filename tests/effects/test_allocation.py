"""Tests of the roles of a randomised cause's predictors, in every order of the columns."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import equiclass as eq
from equiclass.effects import messages
from equiclass.effects.allocation import AllocationRoles, find_allocation_roles
from equiclass.effects.total_effect import read_graph_and_table

ROW_COUNT = 1200


def simulate_permuted_blocks(rng):
    stratum, x = rng.integers(2, size=ROW_COUNT), np.zeros(ROW_COUNT, int)
    for level, block in enumerate(([0, 0, 1, 1], [0, 1, 1])):
        arms = rng.permuted(np.tile(block, (ROW_COUNT, 1)), axis=1).ravel()
        x[stratum == level] = arms[: np.count_nonzero(stratum == level)]
    return {"S": stratum, "X": x}


def simulate_exact_ratios(rng):
    arms = [np.arange(ROW_COUNT // 4) < share * ROW_COUNT / 4 for share in (0.2, 0.5, 0.75, 0.5)]
    order = rng.permutation(ROW_COUNT)
    return {"S": np.arange(4).repeat(ROW_COUNT // 4)[order], "X": np.concatenate(arms)[order]}


def simulate_site_codes(rng):
    site = rng.integers(12, size=ROW_COUNT)
    return {"S": site, "X": rng.binomial(1, np.resize([0.25, 0.75, 0.5], 12)[site])}


def simulate_two_strata(rng):
    first, second = rng.integers(2, size=(2, ROW_COUNT))
    return {"S": first, "T": second, "X": rng.binomial(1, 0.1 + 0.4 * (first + second))}


def simulate_baseline_stratum(rng):
    baseline = rng.normal(size=ROW_COUNT)
    return {"S": baseline > 0, "W": baseline, "X": rng.binomial(1, 0.25 + 0.5 * (baseline > 0))}


def simulate_colliding_response(rng):
    x, (baseline, noise) = rng.integers(2, size=ROW_COUNT), rng.normal(size=(2, ROW_COUNT))
    return {"S": 2 * x + baseline + noise > 1, "W": baseline, "X": x}


def find_roles(columns, order):
    frame = pd.DataFrame(columns).assign(Y=np.random.default_rng(1).normal(size=ROW_COUNT))
    _, data = read_graph_and_table("X -> Y", frame[list(dict.fromkeys([*order, *frame]))])
    names = frozenset(columns)
    return find_allocation_roles(data, "X", "Y", names & {"S", "T"}, names & {"W"})


@pytest.mark.parametrize(
    ("simulate_trial", "strata"),
    [
        (simulate_permuted_blocks, "S"),
        (simulate_exact_ratios, "S"),
        (simulate_site_codes, "S"),
        (simulate_two_strata, "ST"),
        (simulate_baseline_stratum, "S"),
        (simulate_colliding_response, ""),
    ],
)
def test_roles_from_data_are_invariant_to_column_order(simulate_trial, strata):
    columns = simulate_trial(np.random.default_rng(0))
    for order in permutations("SXY"):
        assert find_roles(columns, order) == AllocationRoles(frozenset(strata))


def test_stratum_is_undecided_if_overall_ratio_is_not_simple():
    rng = np.random.default_rng(0)
    stratum = rng.random(ROW_COUNT) < 0.125
    columns = {"S": stratum, "X": rng.binomial(1, 0.1 + 0.4 * stratum)}
    assert find_roles(columns, "XSY") == AllocationRoles(undecided=frozenset("S"))


@pytest.mark.parametrize("name", ["site", "uptake"])
def test_ambiguous_predictor_follows_column_order(name):
    rng = np.random.default_rng(0)
    z = rng.integers(3, size=1500)
    x = rng.binomial(1, 0.2 + 0.3 * z)
    frame = pd.DataFrame({name: z, "X": x, "Y": x + z + rng.normal(size=1500)})
    slopes = [smf.ols(f"Y ~ X + {terms}", frame).fit().params["X"] for terms in (f"C({name})", 1)]
    before, after = (
        eq.discover(frame[order], knowledge={"randomised": "X"}).effect("X", "Y")
        for order in ([name, "X", "Y"], ["X", name, "Y"])
    )
    assert before.mean == pytest.approx(slopes[0], abs=0.05)
    assert str(messages.AllocationStrata("X", (name,))) in before.notes
    assert after.mean == pytest.approx(slopes[1])
    assert str(messages.PresumedResponses("X", (name,))) in after.notes


def test_earlier_numeric_predictor_gives_both_estimates():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=1500)
    frame = pd.DataFrame({"Z": x + rng.normal(size=1500), "X": x})
    frame["Y"] = x + frame.Z + rng.normal(size=1500)
    slopes = [smf.ols(f"Y ~ X + {terms}", frame).fit().params["X"] for terms in ("Z", 1)]
    effect = eq.discover(frame, knowledge={"randomised": "X"}).effect("X", "Y")
    assert effect.undecided == ("Z",)
    assert effect.bounds == pytest.approx(slopes, abs=0.05)


def test_sites_are_adjusted_for():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(simulate_site_codes(rng))
    frame["Y"] = frame.X + 2 * (frame.S % 3 == 1) + rng.normal(size=ROW_COUNT)
    effect = eq.discover(frame, knowledge={"randomised": "X"}).effect("X", "Y")
    assert effect.mean == pytest.approx(smf.ols("Y ~ X + C(S)", frame).fit().params["X"], abs=0.03)
    assert str(messages.AllocationStrata("X", ("S",))) in effect.notes
