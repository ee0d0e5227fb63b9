"""The `equiclass class` and `equiclass plan` commands."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from equiclass.cli.options import (
    DoOption,
    ExogenousOption,
    ForbidOption,
    GraphArgument,
    JsonOption,
    KnowledgeOption,
    LastOption,
    PictureOption,
    RandomisedOption,
    RequireOption,
    SeedOption,
    TierOption,
    build_knowledge,
    draw_picture,
    parse_names,
    print_json,
    reject_options,
    validate_picture_option,
)
from equiclass.cli.spelling import print_text
from equiclass.errors import InputError, TooLargeError

if TYPE_CHECKING:
    from equiclass.equivalence.ancestral import AncestralClass
    from equiclass.equivalence.equivalence_class import EquivalenceClass
    from equiclass.equivalence.knowledge import Knowledge
    from equiclass.graphs.graph import Graph

VaryingOption = Annotated[
    list[str] | None, Option(metavar="A,B", help="Variables whose mechanism varies between groups.")
]
EssentialOption = Annotated[
    bool, Option("--essential", help="Take a graph with only arrows as a class, not as one DAG.")
]

_MAX_PRINTED_GRAPHS = 1_000_000
"""The maximum number of graphs that --list or --sample prints."""


def read_class(
    source: str,
    graph: Graph,
    experiments: list[str] | None,
    varying: list[str] | None,
    knowledge: Knowledge,
    is_essential: bool,
) -> EquivalenceClass:
    """Return the equivalence class of `graph`, which was read from `source`.

    A DAG gives its class under `experiments`, `varying` and `knowledge`. Any other graph, a JSON
    file, or a DAG with `is_essential` is treated as an essential graph and refined by `knowledge`;
    passing `experiments` or `varying` then raises `InputError`.
    """
    from equiclass.equivalence.equivalence_class import EquivalenceClass

    is_result = source.lower().endswith(".json")
    if graph.kind == "dag" and not (is_essential or is_result):
        family = [parse_names(targets) for targets in experiments or ()]
        return EquivalenceClass.of(graph, family, parse_names(*varying or ()), knowledge)
    if experiments or varying:
        raise InputError(
            "--do and --varying need a DAG, since what they reveal depends on which DAG is true. "
            "To see what an experiment could do for a class, use `equiclass plan`."
        )
    if is_result:
        from equiclass.storage.serialization import load

        with suppress(InputError):  # other JSON files have no orientation reasons to load
            return load(source).equivalence_class.knowing(knowledge)
    return EquivalenceClass(graph).knowing(knowledge)


def read_ancestral_class(source: str, graph: Graph, hidden: list[str]) -> AncestralClass | None:
    """Return the class of MAGs of `graph` with the nodes `hidden` marginalized out.

    Return None if `graph` is a DAG or PDAG with no hidden or latent nodes.
    """
    from equiclass.equivalence.ancestral import AncestralClass

    if not hidden and graph.kind in ("dag", "pdag") and "latent" not in graph.roles:
        return None
    if not hidden and source.lower().endswith(".json"):
        from equiclass.storage.serialization import load

        with suppress(InputError):  # other JSON files have no best MAG to load
            return load(source).ancestral_class
    is_pag = graph.kind == "pag" and not hidden
    return AncestralClass(graph) if is_pag else AncestralClass.of(graph, hidden)


def run_class_command(
    graph: GraphArgument,
    do: DoOption = None,
    varying: VaryingOption = None,
    hidden: Annotated[
        list[str] | None, Option(metavar="A,B", help="Treat these as latent; show the PAG.")
    ] = None,
    knowledge: KnowledgeOption = None,
    require: RequireOption = None,
    forbid: ForbidOption = None,
    tier: TierOption = None,
    exogenous: ExogenousOption = None,
    randomised: RandomisedOption = None,
    last: LastOption = None,
    essential: EssentialOption = False,
    observational: Annotated[
        bool, Option("--observational", help="Reject a graph that is not an observational CPDAG.")
    ] = False,
    shares: Annotated[
        bool, Option("--shares", help="Add the fraction of DAGs with each edge direction.")
    ] = False,
    list_all: Annotated[bool, Option("--list", help="Print every DAG, one per line.")] = False,
    sample: Annotated[
        int | None, Option(min=1, max=_MAX_PRINTED_GRAPHS, help="Print this many random DAGs.")
    ] = None,
    extension: Annotated[bool, Option("--extension", help="Print one DAG.")] = False,
    contains: Annotated[
        str | None, Option(metavar="DAG", help="Test whether this DAG is a member.")
    ] = None,
    independences: Annotated[
        bool, Option("--independences", help="Print the independences that the graph implies.")
    ] = False,
    versus: Annotated[
        str | None, Option(metavar="GRAPH", help="Print the independences on which the two differ.")
    ] = None,
    doubled: Annotated[
        bool, Option("--doubled", help="Use the graph of two rows from one group.")
    ] = False,
    seed: SeedOption = 0,
    picture: PictureOption = None,
    json: JsonOption = False,
) -> None:
    """Show the equivalence class of a DAG or an essential graph."""
    from equiclass.equivalence.doubled import doubled_graph
    from equiclass.equivalence.equivalence_class import EquivalenceClass
    from equiclass.formats.completion import read_completed_graph
    from equiclass.formats.files import read_graph
    from equiclass.formats.output import check_outputs
    from equiclass.views.class_records import serialize_ancestral_class, serialize_class
    from equiclass.views.classes import (
        format_ancestral_class,
        format_class,
        format_independences,
    )

    check_outputs([validate_picture_option(picture)], [graph, knowledge, contains, versus])
    queries = {"contains": contains, "list": list_all, "sample": sample, "extension": extension}
    if len(active_queries := [name for name, value in queries.items() if value]) > 1:
        raise InputError(f"--{active_queries[0]} can't be used with --{active_queries[1]}.")
    if doubled or independences or versus:
        mode = "--doubled" if doubled else "--versus" if versus else "--independences"
        reject_options(mode, do=do, knowledge=knowledge, require=require, forbid=forbid, tier=tier)
        reject_options(mode, exogenous=exogenous, randomised=randomised, last=last)
        reject_options(
            mode, varying=None if doubled else varying, shares=shares, hidden=hidden, **queries
        )
        graphs = [read_completed_graph(source) for source in (graph, versus) if source is not None]
        if doubled:
            graphs = [
                doubled_graph(input_graph, parse_names(*varying) if varying else None)
                for input_graph in graphs
            ]
        draw_picture(graphs[0], picture)
        if independences or versus:
            return _print_lines("independences", format_independences(*graphs), json)
        return _print_graphs("doubled", graphs[:1], json)
    prior_knowledge = build_knowledge(knowledge, require, forbid, tier, exogenous, randomised, last)
    completed_graph = read_completed_graph(graph)
    if ancestral_class := read_ancestral_class(graph, completed_graph, parse_names(*hidden or ())):
        mode = "latent variables"
        reject_options(mode, do=do, varying=varying, knowledge=bool(prior_knowledge), shares=shares)
        reject_options(mode, essential=essential, observational=observational)
        draw_picture(ancestral_class.graph, picture)
        if contains:
            return _print_membership(read_graph(contains) in ancestral_class, json)
        if list_all and ancestral_class.size > _MAX_PRINTED_GRAPHS:
            raise TooLargeError(
                f"{ancestral_class.size:,} MAGs are too many to list. Try --sample."
            )
        if list_all:
            return _print_graphs("mags", ancestral_class, json)
        if sample:
            return _print_graphs("mags", ancestral_class.sample(sample, seed), json)
        if extension:
            return _print_graphs("mags", [ancestral_class.member], json)
        if json:
            return print_json(serialize_ancestral_class(ancestral_class))
        return print_text(format_ancestral_class(ancestral_class))
    equivalence_class = read_class(
        graph, completed_graph, do, varying, prior_knowledge, essential or observational
    )
    if observational:
        EquivalenceClass(completed_graph, observational=True)
    draw_picture(equivalence_class, picture)
    if contains:
        return _print_membership(read_graph(contains) in equivalence_class, json)
    if list_all:
        equivalence_class.check_listable(_MAX_PRINTED_GRAPHS)
        return _print_graphs("dags", equivalence_class, json)
    if sample:
        return _print_graphs("dags", equivalence_class.sample(sample, seed), json)
    if extension:
        return _print_graphs("dags", [equivalence_class.extension()], json)
    if json:
        return print_json(serialize_class(equivalence_class, shares))
    return print_text(format_class(equivalence_class, shares))


def _print_membership(is_member: bool, as_json: bool) -> None:
    if as_json:
        print_json({"member": is_member})
    else:
        print("yes" if is_member else "no")


def _print_graphs(key: str, graphs: Iterable[Graph], as_json: bool) -> None:
    from equiclass.views.classes import format_graph_line

    _print_lines(key, map(format_graph_line, graphs), as_json)


def _print_lines(key: str, lines: Iterable[str], as_json: bool) -> None:
    from equiclass.views.class_records import JSON_FORMAT_VERSION

    if as_json:
        print_json({"format": JSON_FORMAT_VERSION, key: list(lines)})
        return
    for line in lines:
        print(line)


def run_plan_command(
    graph: GraphArgument,
    do: DoOption = None,
    varying: VaryingOption = None,
    knowledge: KnowledgeOption = None,
    require: RequireOption = None,
    forbid: ForbidOption = None,
    tier: TierOption = None,
    exogenous: ExogenousOption = None,
    randomised: RandomisedOption = None,
    last: LastOption = None,
    essential: EssentialOption = False,
    top: Annotated[int, Option(min=1, help="The number of targets to show.")] = 10,
    json: JsonOption = False,
) -> None:
    """Rank experiments by how much they would shrink a class."""
    from equiclass.formats.completion import read_completed_graph
    from equiclass.views.class_records import serialize_plan
    from equiclass.views.classes import format_plan

    prior_knowledge = build_knowledge(knowledge, require, forbid, tier, exogenous, randomised, last)
    equivalence_class = read_class(
        graph, read_completed_graph(graph), do, varying, prior_knowledge, essential
    )
    if json:
        print_json(serialize_plan(equivalence_class.plan(), equivalence_class.size))
    else:
        print_text(format_plan(equivalence_class.plan(), equivalence_class.size, top))
