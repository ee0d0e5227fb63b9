"""Table-reading options shared by every command that takes a data file."""

from typing import Annotated, Any

from typer import Argument, Option

from equiclass.cli.options import parse_names
from equiclass.errors import InputError

DataFileArgument = Annotated[
    str,
    Argument(
        metavar="FILE", help="A CSV, Parquet, Excel, Stata, SPSS or SAS file, or - for stdin."
    ),
]
ColumnsOption = Annotated[
    list[str] | None, Option(metavar="A,B", help="The columns to use; by default all.")
]
WeightsOption = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of sampling weights, for effects.")
]
SurvivalOption = Annotated[
    list[str] | None,
    Option(metavar="TIME=EVENT", help="A time column, and its event column (0 if censored)."),
]
HorizonOption = Annotated[
    float | None, Option(help="The time by which the risk of an event is compared.")
]
RestrictedMeanOption = Annotated[
    bool, Option("--restricted-mean", help="Compare the mean event-free time up to --horizon.")
]
GroupOption = Annotated[
    list[str] | None,
    Option(help="A column that labels groups of rows. Repeat it for nested or crossed groups."),
]
TypesOption = Annotated[
    list[str] | None,
    Option(
        "--type",
        "--types",
        metavar="A=TYPE",
        help="Read A as continuous, ordinal or categorical; or give its order: A=low<mid<high.",
    ),
]
SeparatorOption = Annotated[str | None, Option(help="The character between fields.")]
DecimalOption = Annotated[str | None, Option(help="The decimal mark: . or ,")]
MissingOption = Annotated[
    list[str] | None,
    Option(
        metavar="WORD",
        help="A missing-value marker, which replaces the defaults such as NA. Repeat for more.",
    ),
]
EncodingOption = Annotated[
    str | None, Option(help="The text encoding, if not UTF-8, UTF-16 or cp1252.")
]
SkipOption = Annotated[int | None, Option(min=0, help="The number of lines above the header.")]
SheetOption = Annotated[str | None, Option(help="The sheet of a workbook.")]
KeepOption = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="What not to remove: outliers, codes, totals, duplicates, or all."),
]
SampleSizeOption = Annotated[
    int | None, Option(min=1, metavar="N", help="The sample size of a covariance matrix.")
]


def parse_types(type_arguments: list[str] | None) -> dict[str, Any]:
    """Parse NAME=TYPE items into the `types` argument of `discover`.

    A type such as "low<mid<high" becomes a list of ordered levels.
    """
    assignments = [assignment.rpartition("=") for assignment in parse_names(*type_arguments or ())]
    for name, _, kind in assignments:
        if not name:
            raise InputError(
                f"Write a type as NAME=continuous, NAME=ordinal or NAME=categorical, not {kind!r}."
            )
    return {name: kind.split("<") if "<" in kind else kind for name, _, kind in assignments}


def parse_survival(arguments: list[str] | None) -> dict[str, str] | None:
    """Parse TIME=EVENT items into the `survival` argument of `discover`."""
    pairs = {}
    for item in parse_names(*arguments or ()):
        time, _, event = item.partition("=")
        if not time or not event:
            raise InputError(f"--survival must be TIME=EVENT; got {item!r}.")
        pairs[time] = event
    return pairs or None


def build_reading_options(
    separator: str | None,
    decimal: str | None,
    missing: list[str] | None,
    encoding: str | None,
    skip: int | None,
    sheet: str | None,
    keep: list[str] | None,
    sample_size: int | None = None,
) -> dict[str, Any]:
    """Return the `reading` argument of `discover`, omitting options that are None."""
    options = {
        "separator": separator,
        "decimal": decimal,
        "missing": missing,
        "encoding": encoding,
        "skip": skip,
        "sheet": sheet,
        "keep": keep and parse_names(*keep),
        "sample_size": sample_size,
    }
    return {name: value for name, value in options.items() if value is not None}
