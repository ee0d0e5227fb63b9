"""The logic that both posteriors share, on draws written by hand."""

import numpy as np
import pytest

from equiclass import InputError
from equiclass.graphs.pag_state import ABSENT
from equiclass.graphs.skeleton import ARROW, TAIL
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.posterior.mag_posterior import MagPosterior

NAMES = ("A", "B", "C")
EDGE_MASK = np.array([[1, 1], [1, 1], [1, 1], [0, 1]], bool)
"""Four draws, of which three have A -> B and all have B -> C."""


def build_dag_posterior(chain_count):
    draws = DagDraws(np.array([[0, 1], [1, 2]], np.int32), EDGE_MASK)
    return DagPosterior(
        NAMES, draws, EDGE_MASK, EDGE_MASK.mean(0), np.zeros(0, int), chain_count, frozenset()
    )


def build_mag_posterior(chain_count):
    half_edges = np.array([[0, 1], [1, 0], [1, 2], [2, 1]], np.int32)
    marks = np.where(EDGE_MASK.repeat(2, axis=1), [ARROW, TAIL] * 2, ABSENT).astype(np.int8)
    return MagPosterior(NAMES, half_edges, marks, marks, chain_count)


@pytest.mark.parametrize(("chain_count", "expected"), [(0, 0.75), (1, 0.0), (2, 0.5)])
def test_certainty_subtracts_standard_error(chain_count, expected):
    """Two chains have the means 1 and 0.5, whose standard error is 0.25."""
    dags, mags = build_dag_posterior(chain_count), build_mag_posterior(chain_count)
    assert dags.get_certainty("A", "B") == pytest.approx(expected)
    assert mags.get_certainty("A", "B", ARROW) == pytest.approx(expected)
    assert mags.get_certainty("B", "A", TAIL) == pytest.approx(expected)
    assert mags.get_adjacency_certainty("B", "A") == pytest.approx(expected)
    assert dags.get_certainty("A", "C") == mags.get_adjacency_certainty("A", "C") == 0


@pytest.mark.parametrize("build_posterior", [build_dag_posterior, build_mag_posterior])
def test_restrict_nodes_keeps_only_first_nodes(build_posterior):
    posterior = build_posterior(2).restrict_nodes(2)
    assert posterior.get_adjacency_probability("B", "A") == 0.75
    with pytest.raises(InputError) as error:
        posterior.get_adjacency_probability("B", "C")
    assert error.value.value == "C"


@pytest.mark.parametrize(
    "resample", [build_dag_posterior(2).resample_dags, build_mag_posterior(2).resample_mags]
)
def test_resampling_uses_each_draw_equally_and_validates_arguments(resample):
    assert sum(graph.adjacent("A", "B") for graph in resample(8)) == 6
    for arguments, parameter in [((-1, 0), "count"), ((1, -1), "seed")]:
        with pytest.raises(InputError) as error:
            resample(*arguments)
        assert (error.value.parameter, error.value.value) == (parameter, -1)
