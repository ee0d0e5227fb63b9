"""The public result of `check_graph`."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from equiclass.checking.records import GraphTest, Repair, Stake, Untested
from equiclass.formats.data_frames import build_data_frame
from equiclass.formats.output import Picture
from equiclass.graphs.graph import Graph

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, unused-ignore]

_FRAME_COLUMNS = (
    *("kind", "x", "y", "given", "effect_size", "low", "high"),
    *("p_value", "adjusted_p_value", "verdict"),
)


@dataclass(frozen=True, repr=False)
class GraphCheck:
    """The tests of a graph against a table, and what follows from them.

    Attributes
    ----------
    graph : Graph
        The checked graph.
    tests : tuple of GraphTest
        One test per claim, in ascending order of p-value.
    repairs : tuple of Repair
        The single edits that fix a rejected test, best first, followed by the removals of edges
        that show a negligible dependence.
    untested : Untested
        The assumptions that no test could reject, and the experiment that would test them.
    effect : (str, str) or None
        The cause and the outcome of the chosen effect.
    stakes : tuple of Stake
        That effect under the graph, across its equivalence class, and under the best repairs.
    alpha : float
        The family-wise significance level.
    negligible : float
        The effect size below which a dependence is negligible.
    model : str
        The data model of the tests.
    row_count : int
        The number of rows used.
    unmeasured : tuple of str
        The nodes that are latent or have no usable column.
    notes : tuple of str
        The notes on the table and the design.
    """

    graph: Graph
    tests: tuple[GraphTest, ...]
    repairs: tuple[Repair, ...]
    untested: Untested
    effect: tuple[str, str] | None
    stakes: tuple[Stake, ...]
    alpha: float
    negligible: float
    model: str
    row_count: int
    unmeasured: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def rejected(self) -> tuple[GraphTest, ...]:
        """The tests that are rejected after correction, whether large or negligible."""
        return tuple(test for test in self.tests if test.is_rejected)

    @property
    def is_rejected(self) -> bool:
        """Whether any test is rejected after correction."""
        return bool(self.rejected)

    def to_frame(self) -> pandas.DataFrame:
        """Return the tests as a data frame.

        Returns
        -------
        pandas.DataFrame
            One row per entry of `tests`, with a column per attribute except `is_signed`.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        rows = ([getattr(test, column) for column in _FRAME_COLUMNS] for test in self.tests)
        return build_data_frame(_FRAME_COLUMNS, rows)

    def to_dict(self) -> dict[str, object]:
        """Return the check as JSON-compatible values.

        Returns
        -------
        dict
            The record that `equiclass check --json` prints.
        """
        from equiclass.views.graph_check import serialize_check

        return serialize_check(self)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Picture:
        """Plot the effect size and interval of the most significant tests.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write. Its suffix selects the format: ``.svg``, ``.png`` or ``.pdf``.

        Returns
        -------
        Picture
            The plot, which notebooks display.

        Raises
        ------
        InputError
            If the suffix of `path` is unknown, or the file cannot be written.
        """
        from equiclass.views.graph_check_report import plot_tests

        return plot_tests(self, path)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained HTML report, with the rejected tests marked on the graph.

        Parameters
        ----------
        path : str or path-like
            The output file.

        Raises
        ------
        InputError
            If the file cannot be written.
        """
        from equiclass.views.graph_check_report import write_check_report

        write_check_report(self, path)

    def _repr_html_(self) -> str:
        from equiclass.views.graph_check_report import render_check_fragment

        return render_check_fragment(self)

    def __str__(self) -> str:
        from equiclass.views.graph_check import format_check

        return format_check(self)

    def __repr__(self) -> str:
        return f"<GraphCheck: {len(self.rejected):,} of {len(self.tests):,} tests rejected>"
