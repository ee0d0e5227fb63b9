"""Causal discovery as a scikit-learn estimator. Install it with `equiclass[sklearn]`."""

import os
from collections.abc import Callable, Iterable, Mapping
from importlib.util import find_spec
from typing import Any, Literal, Self, get_args

import narwhals as nw

from equiclass.api import discover
from equiclass.choices import ColliderRule, Intervention, Method, Model
from equiclass.constants import DEFAULT_CERTAINTY, DEFAULT_TOLERANCE
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import validate_choice, validate_parameter
from equiclass.formats.interop import to_networkx
from equiclass.graphs.graph import Graph
from equiclass.input_types import DataFrame, GroupColumns, TableLike, to_name
from equiclass.tables.column_types import ColumnTypes

try:
    import networkx
    from sklearn.base import BaseEstimator
    from sklearn.utils.validation import validate_data
except ImportError as error:
    raise ImportError(
        f"equiclass.sklearn needs {error.name}: pip install 'equiclass[sklearn]'."
    ) from error

__all__ = ["CausalDiscovery"]

ReturnType = Literal["pdag", "dag"]


class CausalDiscovery(BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator that runs `discover`, with the fitted attributes of pgmpy 1.1.

    Every parameter but `return_type` is that of `discover`. A custom score and test are called
    `local_score` and `ci_test`, because scikit-learn reserves `score` for a method.

    Attributes
    ----------
    result_ : Discovery
        The result of `discover`.
    causal_graph_ : pgmpy.base.PDAG, pgmpy.base.DAG or networkx.DiGraph
        With `return_type="pdag"`, the earned arrows and the undirected edges, which are stored in
        both directions. With "dag", `result_.best_dag`. It is the `DiGraph` of `to_networkx` if
        pgmpy is not installed or unmeasured confounders are allowed.
    adjacency_matrix_ : pandas.DataFrame
        1 where `causal_graph_` has an arc from the row to the column, in the column order of `X`.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : numpy.ndarray
        The column names of `X`, if all are strings. The columns of an array are x0, x1, ….

    Examples
    --------
    >>> import pandas
    >>> from equiclass.simulate import simulate
    >>> from equiclass.sklearn import CausalDiscovery
    >>> frame = pandas.DataFrame(simulate(eq.Graph.parse("A -> C <- B"), 2000, seed=1).data)
    >>> sorted(CausalDiscovery().fit(frame).causal_graph_.edges)
    [('A', 'C'), ('B', 'C')]
    """

    def __init__(
        self,
        *,
        return_type: ReturnType = "pdag",
        columns: Iterable[str] | None = None,
        group: GroupColumns | None = None,
        experiment: str | None = None,
        targets: Mapping[object, str | Iterable[str]]
        | str
        | os.PathLike[str]
        | DataFrame
        | None = None,
        knowledge: Knowledge | Mapping[str, object] | str | os.PathLike[str] | None = None,
        method: Method = "auto",
        seed: int = 0,
        hidden: bool = False,
        time: str | None = None,
        lags: int | None = None,
        weights: str | None = None,
        survival: Mapping[str, str] | None = None,
        model: Model = "auto",
        types: ColumnTypes | None = None,
        reading: Mapping[str, object] | None = None,
        intervention: Intervention = "soft",
        trust_targets: bool = False,
        alpha: float | None = None,
        colliders: ColliderRule = "evidence",
        max_depth: int | None = None,
        tolerance: float = DEFAULT_TOLERANCE,
        certainty: float = DEFAULT_CERTAINTY,
        local_score: Callable[..., float] | None = None,
        ci_test: Callable[..., float] | None = None,
        time_limit: float | None = None,
        threads: int | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> None:
        parameters = locals()
        for name in self._get_param_names():
            setattr(self, name, parameters[name])

    def fit(self, X: TableLike, y: object = None) -> Self:  # noqa: N803
        """Learn the causal graph of the columns of `X`.

        Parameters
        ----------
        X : data frame or 2-D array
            The table, including any columns that `group`, `experiment` and `time` name.
        y : object, optional
            Ignored.

        Returns
        -------
        CausalDiscovery
            This estimator, fitted.

        Raises
        ------
        InputError
            If `discover` refuses the data or a parameter.
        ValueError
            If scikit-learn refuses `X` as an array.
        """
        options = self.get_params(deep=False)
        return_type = options.pop("return_type")
        options["score"], options["test"] = options.pop("local_score"), options.pop("ci_test")
        validate_choice("return_type", return_type, get_args(ReturnType))
        is_pag = bool(options["hidden"]) or options["method"] == "fci"
        is_valid = return_type == "pdag" or not is_pag
        validate_parameter("return_type", return_type, is_valid, "'pdag' with `hidden=True` or FCI")
        data, labels = self._validate_table(X)
        result = discover(data, **options)
        graph = result.best_dag if return_type == "dag" else result.graph
        design_columns = _list_design_columns(options)
        label_by_name = {to_name(label): label for label in labels}
        nodes = [label for name, label in label_by_name.items() if name not in design_columns]
        if is_pag or find_spec("pgmpy") is None:
            network = to_networkx(graph if return_type == "dag" else result)
            network = networkx.relabel_nodes(network, label_by_name)
        else:
            network = _build_pgmpy_graph(graph, label_by_name, return_type)
        network.add_nodes_from([node for node in nodes if node not in network])
        self.result_, self.causal_graph_ = result, network
        self.adjacency_matrix_ = networkx.to_pandas_adjacency(network, nodes, int, weight=None)
        return self

    def _validate_table(self, table: Any) -> tuple[Any, list[Any]]:
        """Set the feature attributes, and return the data for `discover` and its column labels."""
        if nw.dependencies.is_into_dataframe(table):
            validate_data(self, table, skip_check_array=True)
            return table, list(nw.from_native(table).columns)
        array = validate_data(
            self, table, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=2
        )
        labels = [f"x{index}" for index in range(array.shape[1])]
        return dict(zip(labels, array.T)), labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _list_design_columns(options: Mapping[str, Any]) -> set[str]:
    """Return the names of the columns that hold labels, weights or event indicators."""
    group = options["group"]
    names = [*(group if isinstance(group, list | tuple) else [group])]
    names += [options["experiment"], options["time"], options["weights"]]
    names += (options["survival"] or {}).values()
    return {to_name(name) for name in names if name is not None}


def _build_pgmpy_graph(
    graph: Graph, label_by_name: Mapping[str, Any], return_type: ReturnType
) -> Any:
    """Return the edges of `graph` between the original column labels."""
    from pgmpy.base import DAG, PDAG

    directed, undirected = (
        [(label_by_name[a], label_by_name[b]) for a, b in sorted(edges)]
        for edges in (graph.directed, graph.undirected)
    )
    return DAG(directed) if return_type == "dag" else PDAG(directed, undirected)
