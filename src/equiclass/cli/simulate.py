"""The `equiclass simulate` command."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from equiclass.choices import DataKind, GraphShape, Intervention
from equiclass.cli.options import SeedOption, parse_names, print_status
from equiclass.errors import InputError

_SimulationKind = Literal[DataKind, "de-finetti-pair", "de-finetti-binary"]
_MAX_MTIME_DIFFERENCE_SECONDS = 5
"""The maximum delay between the writes of a simulated data file and its graph file."""


def run_simulate_command(
    file: Annotated[Path, Argument(metavar="FILE", help="The CSV file to write.")],
    truth: Annotated[
        Path | None, Option(help="Where to write the true graph; by default beside the data.")
    ] = None,
    graph: Annotated[str | None, Option(help="Use this DAG, not a random one.")] = None,
    variables: Annotated[int, Option(min=1, help="The size of the random DAG.")] = 10,
    degree: Annotated[float, Option(min=0, help="Mean number of edges at a node.")] = 2.0,
    shape: Annotated[GraphShape, Option(help="The shape of the random DAG.")] = "random",
    kind: Annotated[
        _SimulationKind, Option(help="The kind of data, or a published simulation of groups.")
    ] = "continuous",
    rows: Annotated[
        int | None, Option(min=1, help="In all (1000), per group (20) or per experiment (500).")
    ] = None,
    groups: Annotated[int | None, Option(min=1, help="The number of groups.")] = None,
    varying: Annotated[
        list[str] | None, Option(metavar="A,B", help="Which mechanisms vary; by default all.")
    ] = None,
    experiments: Annotated[
        int | None, Option(min=1, help="Add this many experiments, and a file of their targets.")
    ] = None,
    intervention: Annotated[Intervention, Option(help="The kind of each experiment.")] = "soft",
    lags: Annotated[
        int | None,
        Option(min=1, help="Simulate a series with this longest lag; with --groups, a panel."),
    ] = None,
    seed: SeedOption = 0,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace FILE even if it wasn't simulated.")
    ] = False,
) -> None:
    """Write simulated data and the graph that generated them."""
    import equiclass.simulate as simulators
    from equiclass.formats.files import read_graph, write_graph
    from equiclass.formats.output import (
        check_outputs,
        format_csv,
        replace_atomically,
        write_table,
        write_text,
    )
    from equiclass.graphs.unrolled import unroll_graph
    from equiclass.tables.suffixes import has_binary_suffix

    truth = truth or file.parent / f"{file.stem}.graph.txt"
    targets_path = file.parent / f"{file.stem}.targets.csv" if experiments else None
    check_outputs([file, truth, targets_path], [graph], table_outputs=[file])
    if has_binary_suffix(file):
        raise InputError(f"The data are written as CSV, so they can't be named {file.name!r}.")
    if not (overwrite or _is_replaceable(file.expanduser(), truth.expanduser())):
        raise InputError(
            f"{str(file)!r} exists, and may hold real data. Choose another name, or --overwrite."
        )
    if groups and experiments:
        raise InputError("--groups can't be used with --experiments.")
    if varying and not groups:
        raise InputError("--varying requires --groups.")
    if kind.startswith("de-finetti") and (graph or rows or varying or experiments):
        raise InputError(f"--kind {kind} has its own graph; it takes only --groups and --seed.")
    if lags and (experiments or varying or kind != "continuous"):
        raise InputError("--lags requires --kind continuous, and no --experiments or --varying.")
    dag = read_graph(graph) if graph else simulators.random_dag(variables, degree, seed, shape)
    if kind == "de-finetti-pair":
        data, dag = simulators.de_finetti_pair(groups or 500, seed)
    elif kind == "de-finetti-binary":
        data, dag = simulators.de_finetti_binary(groups or 500, seed)
    elif lags:
        step_count = rows or (20 if groups else 1000)
        data, dag, lagged = simulators.simulate_series(dag, step_count, lags, groups or 1, seed)
        dag = unroll_graph(dag, lagged)
    elif groups:
        column_kind = _validate_column_kind(kind, "--groups")
        varying_nodes = parse_names(*varying) if varying else None
        data = simulators.simulate_groups(
            dag, groups, rows or 20, varying_nodes, seed, column_kind
        ).data
    elif experiments and targets_path:
        column_kind = _validate_column_kind(kind, "--experiments")
        data, _, targets_by_label, _ = simulators.simulate_experiments(
            dag, experiments, rows or 500, column_kind, seed, intervention=intervention
        )
        target_rows = [
            (label, name) for label in targets_by_label for name in targets_by_label[label] or [""]
        ]
        write_text(targets_path, format_csv([("experiment", "target"), *target_rows]))
    else:
        data = simulators.simulate(dag, rows or 1000, kind, seed).data
    with replace_atomically(file) as temporary_path:
        write_table(temporary_path, data)
        write_graph(dag, truth)
    targets_phrase = f", the targets to {targets_path}" if targets_path else ""
    print_status(f"Wrote the data to {file}{targets_phrase} and the true graph to {truth}.")


def _validate_column_kind(kind: DataKind, option: str) -> Literal["continuous", "categorical"]:
    """Return `kind`, or raise `InputError` if the design of `option` can't simulate it."""
    if kind == "continuous" or kind == "categorical":
        return kind
    raise InputError(f"--kind must be continuous or categorical with {option}; got {kind!r}.")


def _is_replaceable(data_path: Path, truth_path: Path) -> bool:
    """Return whether `data_path` is missing, empty or the output of an earlier simulation.

    A simulation is recognized by `truth_path` having been modified just after `data_path`.
    """
    if not data_path.is_file() or not data_path.stat().st_size:
        return True
    if not truth_path.exists():
        return False
    delay = truth_path.stat().st_mtime - data_path.stat().st_mtime
    return 0 <= delay < _MAX_MTIME_DIFFERENCE_SECONDS
