"""The `equiclass effect` command."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from equiclass.cli.options import parse_names, print_json, print_status, reject_options
from equiclass.cli.query import QueryOptions, add_query_options, print_estimate, run_query
from equiclass.cli.spelling import print_text
from equiclass.errors import InputError

if TYPE_CHECKING:
    from equiclass.effects.results import Effects


@add_query_options
def run_effect_command(
    options: QueryOptions,
    source: Annotated[
        str,
        Argument(metavar="FILE", help="A table or a saved result; with --sets, also a graph."),
    ],
    x: Annotated[
        str | None, Argument(metavar="[X]", help="The cause; by default each variable.")
    ] = None,
    y: Annotated[
        str | None, Argument(metavar="[Y]", help="The outcome; by default each variable.")
    ] = None,
    contrast: Annotated[
        str | None, Option(metavar="FROM,TO", help="Two levels, numbers or percentiles (25%) of X.")
    ] = None,
    treated: Annotated[bool, Option("--treated", help="The effect in the rows at TO.")] = False,
    ratio: Annotated[bool, Option("--ratio", help="A risk ratio, or a ratio of means.")] = False,
    odds_ratio: Annotated[bool, Option("--odds-ratio", help="A marginal odds ratio.")] = False,
    per_sd: Annotated[
        bool, Option("--per-sd", help="The effect per standard deviation of X.")
    ] = False,
    within: Annotated[
        str | None, Option(metavar="COLUMN", help="Also the effect by its levels or tertiles.")
    ] = None,
    curve: Annotated[bool, Option("--curve", help="A dose-response curve of a numeric X.")] = False,
    doses: Annotated[
        str | None, Option(metavar="A,B", help="A curve at these numbers or percentiles.")
    ] = None,
    survival_curves: Annotated[
        bool, Option("--survival-curves", help="Adjusted survival curves at two values of X.")
    ] = False,
    times: Annotated[
        str | None, Option(metavar="A,B", help="Survival curves at these times.")
    ] = None,
    plot: Annotated[Path | None, Option(help="Write the curve to this SVG file.")] = None,
    sets: Annotated[
        bool, Option("--sets", help="Only list adjustment sets and instruments.")
    ] = False,
    include: Annotated[
        list[str] | None, Option(metavar="A,B", help="With --sets: always adjust for these.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(metavar="A,B", help="With --sets: never adjust for these.")
    ] = None,
    bootstrap: Annotated[
        int | None, Option(min=1, metavar="N", help="Also pool over the graphs of N resamples.")
    ] = None,
) -> None:
    """Estimate the effect of X on Y in the discovered graphs, or in your own.

    Discovery uses the default method. For other prior knowledge than tiers, or for another method,
    use `discover --effect X,Y`.
    """
    estimand_options: dict[str, Any] = {
        "contrast": contrast and parse_names(contrast),
        "treated": treated,
        "ratio": ratio,
        "odds_ratio": odds_ratio,
        "per_sd": per_sd,
        "within": within,
        **options.outcome_options,
    }
    pair, pair_options = {"x": x, "y": y}, {"bootstrap": bootstrap, **estimand_options}
    if not sets:
        reject_options("an estimate; it needs --sets", include=include, exclude=exclude)
    if survival_curves or times is not None:
        reject_options("--survival-curves", curve=curve, doses=doses)
        reject_options("a curve", sets=sets, **pair_options | {"contrast": None})
        arguments = {
            "contrast": estimand_options["contrast"],
            "times": times and parse_names(times),
        }
        _run_curve("estimate_survival_curves", source, options, pair | arguments, plot)
        return
    if curve or doses is not None:
        reject_options(
            "a curve", sets=sets, **pair_options | dict.fromkeys(options.outcome_options)
        )
        arguments = {"doses": doses and parse_names(doses), **options.outcome_options}
        _run_curve("estimate_dose_response", source, options, pair | arguments, plot)
        return
    reject_options("an effect; it needs --curve or --doses", plot=plot)
    pair_options |= {"save": options.save, "report": options.report}
    if sets:
        reject_options(
            "--sets",
            graph=options.graph,
            data=options.data_path,
            **options.discovery_options,
            **pair_options,
        )
        _print_adjustment_sets(source, x, y, include, exclude, options.json)
    elif y is None:
        reject_options("all pairs", **pair_options)
        function_name = "effects" if options.graph is None else "effect"
        _print_effects(run_query(function_name, source, options, pair), options.json)
    else:
        effect = run_query("effect", source, options, pair | estimand_options, bootstrap)
        print_estimate(effect, options.json)


def _run_curve(
    function_name: str,
    source: str,
    options: QueryOptions,
    arguments: dict[str, Any],
    plot_path: Path | None,
) -> None:
    from equiclass.formats.output import check_outputs, write_text

    if arguments["y"] is None:
        raise InputError("A curve needs both a cause X and an outcome Y.")
    if plot_path is not None and plot_path.suffix.lower() != ".svg":
        raise InputError(f"--plot must be an .svg file; got {str(plot_path)!r}.")
    check_outputs([plot_path, options.save, options.report], [source, options.data_path])
    curve = run_query(function_name, source, options, arguments)
    if plot_path is not None:
        write_text(plot_path, curve.plot().svg)
    print_estimate(curve, options.json)


def _print_adjustment_sets(
    source: str,
    x: str | None,
    y: str | None,
    include: list[str] | None,
    exclude: list[str] | None,
    as_json: bool,
) -> None:
    import equiclass as eq
    from equiclass.views.class_records import JSON_FORMAT_VERSION

    causes, outcomes = (None if argument is None else parse_names(argument) for argument in (x, y))
    included, excluded = include and parse_names(*include), parse_names(*exclude or ())
    basis = eq.load(source) if _is_saved_result(source) else source
    sets = eq.adjustment_sets(basis, causes, outcomes, include=included, exclude=excluded)
    if as_json:
        print_json({"format": JSON_FORMAT_VERSION, **asdict(sets)})
    else:
        print_text(sets)


def _is_saved_result(source: str) -> bool:
    """Return whether `source` is a saved result, not a JSON graph or `--json` output."""
    from equiclass.formats.files import read_graph_text

    return source.lower().endswith(".json") and '"saved":' in read_graph_text(source)[0]


def _print_effects(effects: Effects, as_json: bool) -> None:
    from equiclass.views.class_records import JSON_FORMAT_VERSION
    from equiclass.views.effects import format_effects
    from equiclass.views.records import serialize_versioned_effect
    from equiclass.views.text import truncate_notes

    if as_json:
        failed_pairs = [
            {"cause": x, "outcome": y, "reason": reason}
            for (x, y), reason in effects.refused.items()
        ]
        records = [serialize_versioned_effect(effect) for effect in effects.values()]
        print_json({"format": JSON_FORMAT_VERSION, "effects": records, "refused": failed_pairs})
    else:
        print_text(format_effects(effects))
    print_status(*truncate_notes(effects.warnings))
