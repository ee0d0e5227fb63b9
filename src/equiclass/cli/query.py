"""The options and the steps that the `effect`, `mediation` and `joint` commands share."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from equiclass.cli import data
from equiclass.cli.options import (
    JsonOption,
    ReportOption,
    SeedOption,
    TierOption,
    build_knowledge,
    parse_names,
    print_json,
    print_status,
    reject_options,
    show_progress,
)
from equiclass.cli.spelling import print_text, respell_options

if TYPE_CHECKING:
    from equiclass.result import Discovery
    from equiclass.storage.estimates import AnyEstimate


@dataclass(frozen=True)
class QueryOptions:
    """The outcome's scale, the source of the graphs, the table's design, and the outputs."""

    level: Annotated[str | None, Option(help="The level of a categorical outcome.")] = None
    survival: data.SurvivalOption = None
    horizon: data.HorizonOption = None
    restricted_mean: data.RestrictedMeanOption = False
    confidence: Annotated[float, Option(help="The coverage of intervals.")] = 0.95
    graph: Annotated[
        str | None, Option(help="Your own graph, as a file or text; by default it is discovered.")
    ] = None
    data_path: Annotated[
        str | None, Option("--data", metavar="FILE", help="The table behind a saved result.")
    ] = None
    tier: TierOption = None
    group: data.GroupOption = None
    weights: data.WeightsOption = None
    experiment: Annotated[str | None, Option(help="The column that labels experiments.")] = None
    targets: Annotated[Path | None, Option(help="A table of what each experiment set.")] = None
    columns: data.ColumnsOption = None
    types: data.TypesOption = None
    separator: data.SeparatorOption = None
    decimal: data.DecimalOption = None
    missing: data.MissingOption = None
    encoding: data.EncodingOption = None
    skip: data.SkipOption = None
    sheet: data.SheetOption = None
    keep: data.KeepOption = None
    sample_size: data.SampleSizeOption = None
    seed: SeedOption = 0
    save: Annotated[
        Path | None, Option(help="Save the result, or with --graph the estimate, as JSON.")
    ] = None
    report: ReportOption = None
    json: JsonOption = False

    @property
    def outcome_options(self) -> dict[str, Any]:
        """The keywords that define the outcome."""
        return {name: getattr(self, name) for name in ("level", "horizon", "restricted_mean")}

    @property
    def design_options(self) -> dict[str, Any]:
        """The keywords that give columns a role in the study's design."""
        names = "group", "experiment", "targets", "weights"
        survival = data.parse_survival(self.survival)
        return {name: getattr(self, name) for name in names} | {"survival": survival}

    @property
    def discovery_options(self) -> dict[str, Any]:
        """The options that only a table can use, by their names on the command line."""
        return {
            **self.design_options,
            "type": self.types,
            "columns": self.columns,
            "tier": self.tier,
        }

    @property
    def reading(self) -> dict[str, Any]:
        """The `reading` argument of `discover`."""
        return data.build_reading_options(
            *(self.separator, self.decimal, self.missing, self.encoding),
            *(self.skip, self.sheet, self.keep, self.sample_size),
        )


def add_query_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the fields of `QueryOptions` instead of its first parameter."""
    _, *own_parameters = inspect.signature(command).parameters.values()
    parameters = [*own_parameters, *inspect.signature(QueryOptions).parameters.values()]

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        options = {field.name: arguments.pop(field.name) for field in fields(QueryOptions)}
        command(QueryOptions(**options), **arguments)

    vars(run_command)["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {item.name: item.annotation for item in parameters}
    return run_command


def run_query(
    function_name: str,
    source: str,
    options: QueryOptions,
    arguments: dict[str, Any],
    bootstrap: int | None = None,
) -> Any:
    """Call `function_name` with `arguments`, write the requested files, and return its output.

    It is a function of the package if there is a graph, and otherwise a method of a result.
    """
    import equiclass as eq
    from equiclass.formats.output import check_outputs
    from equiclass.views.report import write_report

    save, report = options.save, options.report
    check_outputs([save, report], [source, options.data_path, options.targets, options.graph])
    arguments = arguments | {"confidence": options.confidence}
    if options.graph is None:
        subject = _load_or_discover(source, options, bootstrap)
        output = getattr(subject, function_name)(**arguments)
    else:
        reject_options(
            "--graph",
            data=options.data_path,
            bootstrap=bootstrap,
            columns=options.columns,
            tier=options.tier,
        )
        arguments |= {"types": data.parse_types(options.types), "reading": options.reading}
        function = getattr(eq, function_name)
        subject = output = function(options.graph, source, **arguments, **options.design_options)
    if save:
        subject.save(save)
    if report and options.graph is None:
        write_report(subject, report, respell=respell_options)
    elif report:
        output.report(report)
    if written_paths := [str(path) for path in (save, report) if path]:
        print_status(f"Wrote {', '.join(written_paths)}.")
    return output


def _load_or_discover(source: str, options: QueryOptions, bootstrap: int | None) -> Discovery:
    import equiclass as eq

    with show_progress() as progress:
        if source.lower().endswith(".json"):
            reject_options("a saved result", **options.discovery_options)
            result = eq.load(source, options.data_path, reading=options.reading)
        else:
            reject_options("a table", data=options.data_path)
            result = eq.discover(
                source,
                parse_names(*options.columns) if options.columns else None,
                knowledge=build_knowledge(None, None, None, options.tier, None, None),
                types=data.parse_types(options.types),
                reading=options.reading,
                seed=options.seed,
                progress=progress,
                **options.design_options,
            )
        if bootstrap:
            result.stability(bootstrap, progress=progress)
    return result


def print_estimate(estimate: AnyEstimate, as_json: bool) -> None:
    """Print `estimate` to stdout, and the warnings of its discovery result to stderr."""
    from equiclass.effects.mediation import Mediation
    from equiclass.effects.results import Effect
    from equiclass.views.effects import format_effect
    from equiclass.views.estimates import serialize_estimate
    from equiclass.views.mediation import format_mediation
    from equiclass.views.text import truncate_notes

    match estimate:
        case Effect():
            text, warnings = format_effect(estimate), estimate.warnings
        case Mediation():
            text, warnings = format_mediation(estimate), estimate.total.warnings
        case _:
            text, warnings = str(estimate), ()
    if as_json:
        print_json(serialize_estimate(estimate))
    else:
        print_text(text)
    print_status(*truncate_notes(warnings))
