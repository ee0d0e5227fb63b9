"""The `equiclass direction` command."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from equiclass.choices import DeFinettiVariant
from equiclass.cli import data
from equiclass.cli.options import JsonOption, SeedOption, print_json
from equiclass.cli.spelling import print_text


def run_direction_command(
    file: data.DataFileArgument,
    x: Annotated[str, Argument(metavar="X", help="One column.")],
    y: Annotated[str, Argument(metavar="Y", help="The other column.")],
    group: Annotated[
        list[str], Option(help="A column that labels groups of rows; may be repeated.")
    ],
    tolerance: Annotated[
        float, Option(help="The largest SD of the random intercepts' correlation; 0 for none.")
    ] = 0.7,
    alpha: Annotated[float, Option(help="The significance level of the tests.")] = 0.05,
    test: Annotated[
        DeFinettiVariant,
        Option(help="mates (all rows) or triplets (one pair per group)."),
    ] = "mates",
    types: data.TypesOption = None,
    separator: data.SeparatorOption = None,
    decimal: data.DecimalOption = None,
    missing: data.MissingOption = None,
    encoding: data.EncodingOption = None,
    skip: data.SkipOption = None,
    sheet: data.SheetOption = None,
    keep: data.KeepOption = None,
    seed: SeedOption = 0,
    json: JsonOption = False,
) -> None:
    """Test which of two variables causes the other, using groups."""
    from equiclass.pipeline.direction import direction as find_direction
    from equiclass.views.class_records import JSON_FORMAT_VERSION

    result = find_direction(
        file,
        x,
        y,
        group,
        tolerance=tolerance,
        alpha=alpha,
        test=test,
        seed=seed,
        types=data.parse_types(types),
        reading=data.build_reading_options(
            separator, decimal, missing, encoding, skip, sheet, keep
        ),
    )
    if json:
        print_json({"format": JSON_FORMAT_VERSION} | asdict(result))
    else:
        print_text(result)
