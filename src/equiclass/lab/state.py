"""The state of the lab's class explorer, which the page sends with every request."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from string import ascii_uppercase
from typing import Any, Self

from equiclass.errors import InputError, TooLargeError, validate_parameter
from equiclass.graphs.dagitty import check_unambiguous, parse_dagitty
from equiclass.graphs.graph import Graph
from equiclass.views.adjacency_matrix import MAX_MATRIX_NODES
from equiclass.views.classes import format_graph_line
from equiclass.views.text import LEFT_TO_RIGHT_MARK

MAX_NODES, MAX_EDGES, MAX_TEXT_LENGTH = MAX_MATRIX_NODES, 500, 40_000
"""The limits on the graph's node count, edge count and text length in characters."""
ROW_COUNT_OPTIONS = (30, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)
"""The sample sizes that the user can select for simulation."""


@dataclass(frozen=True)
class LabState:
    """The user's DAG, evidence and simulation settings.

    Attributes
    ----------
    text : str
        The graph text that `dag` was parsed from.
    dag : Graph
        The true DAG.
    targets : tuple of str
        The intervention targets.
    is_joint : bool
        Whether `targets` form a single experiment instead of one each.
    varying_nodes : tuple of str
        The nodes whose mechanisms vary between groups.
    row_count, seed : int
        The sample size and random seed of the simulation.
    hidden_nodes : tuple of str
        The nodes treated as latent in the PAG panel.
    latent_nodes : frozenset of str
        Those of `hidden_nodes` that `text` marks as latent.
    layout_text : str
        The graph whose node positions are retained, or "" to lay out `dag` afresh.
    """

    text: str
    dag: Graph
    targets: tuple[str, ...] = ()
    is_joint: bool = False
    varying_nodes: tuple[str, ...] = ()
    row_count: int = 500
    seed: int = 0
    hidden_nodes: tuple[str, ...] = ()
    latent_nodes: frozenset[str] = frozenset()
    layout_text: str = ""

    @classmethod
    def from_json(cls, payload: object, default_graph: str) -> Self:
        """Parse a request's JSON `payload`, and apply its "edit" if it has one.

        `default_graph` is used if there is no "graph" key. Selected nodes that are not in the graph
        are dropped. Raise `InputError` if a value is invalid.
        """
        if not isinstance(payload, Mapping):
            raise InputError("The request must be a JSON object.")
        text = _get_field(payload, "graph", default_graph)
        dag, latent_nodes = parse_dag(text)
        targets, varying_nodes, hidden_nodes = (
            tuple(node for node in dag.nodes if node in _get_field(payload, key, list[str]()))
            for key in ("do", "vary", "hide")
        )
        row_count = _get_field(payload, "rows", cls.row_count)
        seed = _get_field(payload, "seed", cls.seed)
        validate_parameter(
            "rows", row_count, row_count in ROW_COUNT_OPTIONS, f"one of {ROW_COUNT_OPTIONS}"
        )
        validate_parameter("seed", seed, 0 <= seed < 2**31, "from 0 to 2,147,483,647")
        is_joint = _get_field(payload, "together", False) and len(targets) > 1
        hidden_nodes = tuple(sorted(latent_nodes.union(hidden_nodes)))
        selections = targets, is_joint, varying_nodes, row_count, seed, hidden_nodes, latent_nodes
        state = cls(text, dag, *selections, _get_field(payload, "layout", ""))
        edit = _get_field(payload, "edit", list[str]())
        return state.apply_edit(edit) if edit else state

    @property
    def experiments(self) -> list[list[str]]:
        """The list of targets of each experiment."""
        return (
            [list(self.targets)]
            if self.is_joint and self.targets
            else [[node] for node in self.targets]
        )

    def apply_edit(self, edit: list[str]) -> Self:
        """Return a copy with `edit`, a list of an action and node names, applied to the DAG.

        The actions are "add", "remove", "connect", "reverse", "disconnect" and "hide". "connect"
        toggles the edge and replaces its reverse, and "hide" toggles whether a node is latent.
        """
        nodes, edges = set(self.dag.nodes), set(self.dag.directed)
        hidden_names = set(self.hidden_nodes)
        if not all(isinstance(item, str) for item in edit):
            raise InputError("An edit is a list of an action and names.")
        match edit:
            case ["add", name]:
                name = name or next(entry for entry in _iter_default_names() if entry not in nodes)
                if name in nodes:
                    raise InputError(f"The name {name!r} is already in use.")
                nodes.add(name)
            case ["remove", name]:
                nodes.discard(name)
                edges = {edge for edge in edges if name not in edge}
            case ["connect", a, b]:
                edges = (edges - {(b, a)}) ^ {(a, b)}
            case ["reverse", a, b]:
                edges = {edge[::-1] if set(edge) == {a, b} else edge for edge in edges}
            case ["disconnect", a, b]:
                edges -= {(a, b), (b, a)}
            case ["hide", name]:
                hidden_names ^= {name}
            case _:
                raise InputError(f"There is no edit {edit[0]!r} with {len(edit) - 1} arguments.")
        validate_graph_size(len(nodes), len(edges))
        dag = Graph(nodes, edges)
        selections = self.targets, self.varying_nodes, sorted(hidden_names)
        targets, varying_nodes, hidden_nodes = (
            tuple(v for v in entry if v in nodes) for entry in selections
        )
        is_joint = self.is_joint and len(targets) > 1
        keeps_text = dag == self.dag and self.latent_nodes <= hidden_names
        return replace(
            self,
            text=self.text if keeps_text else format_graph_line(dag),
            latent_nodes=self.latent_nodes if keeps_text else frozenset(),
            layout_text=self.layout_text or ("" if keeps_text else self.text),
            dag=dag,
            targets=targets,
            is_joint=is_joint,
            varying_nodes=varying_nodes,
            hidden_nodes=hidden_nodes,
        )

    def to_json(self) -> dict[str, Any]:
        """Return the payload that `from_json` accepts."""
        selections = {
            "do": self.targets,
            "together": self.is_joint,
            "vary": self.varying_nodes,
            "hide": [node for node in self.hidden_nodes if node not in self.latent_nodes],
            "layout": self.layout_text,
        }
        return {"graph": self.text, **selections, "rows": self.row_count, "seed": self.seed}


def validate_graph_size(node_count: int, edge_count: int) -> None:
    """Raise `TooLargeError` above the lab's limits, or `InputError` if `node_count` is 0."""
    if node_count > MAX_NODES or edge_count > MAX_EDGES:
        raise TooLargeError(f"The lab is limited to {MAX_NODES} variables and {MAX_EDGES} edges.")
    if not node_count:
        raise InputError("The graph needs a variable. Type one, such as A -> B, or pick a preset.")


def _iter_default_names() -> Iterator[str]:
    """Yield A to Z, then A2 to Z2, and so on."""
    return (
        f"{letter}{cycle if cycle > 1 else ''}" for cycle in count(1) for letter in ascii_uppercase
    )


def _get_field(payload: Mapping[str, Any], key: str, default: Any) -> Any:
    """Return `payload[key]`, which must have the type of `default`, or else `default`."""
    value = payload.get(key, default)
    if type(value) is not type(default):
        raise InputError(f"{key!r} must be of type {type(default).__name__}.")
    return value


def parse_dag(text: str) -> tuple[Graph, frozenset[str]]:
    """Return the DAG of `text` and its latent nodes; raise `InputError` if it is no DAG."""
    if len(text) > MAX_TEXT_LENGTH:
        raise TooLargeError(f"The lab is limited to {MAX_TEXT_LENGTH:,} characters of graph text.")
    text = text.replace(LEFT_TO_RIGHT_MARK, "")
    check_unambiguous(text)
    drawing = parse_dagitty(text)
    validate_graph_size(len(drawing.nodes), len(drawing.edges))
    dag = Graph.from_marked_edges(drawing.nodes, drawing.edges)
    if dag.kind != "dag":
        a, b, _ = next(edge for edge in dag.edges if edge[2] != "directed")
        raise InputError(f"The true graph is a DAG: join {a} and {b} with -> or <-.")
    return dag, frozenset(drawing.roles.get("latent", ()))
