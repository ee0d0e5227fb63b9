"""User options that describe how an input file is formatted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Self

from equiclass.errors import build_unknown_name_error, validate_choice, validate_parameter
from equiclass.tables.cells import normalise_label
from equiclass.tables.number_parsing import is_number, parse_numbers

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
CLEANING_RULES = ("codes", "duplicates", "outliers", "totals")


@dataclass(frozen=True)
class ReadOptions:
    """The parsed `reading` argument; its field names are that argument's public keys.

    None means that the option is detected from the file. `skip` is the number of lines above the
    header. `missing` holds the tokens and numbers that denote a missing value; non-numeric tokens
    replace the default ones. `keep` names the `CLEANING_RULES` to disable. `sample_size` is that of
    a covariance matrix, or 0 to read the data as rows even if they resemble one.
    """

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    sheet: str | None = None
    missing: frozenset[str] | None = None
    keep: frozenset[str] = frozenset()
    sample_size: int | None = None
    footer: int | None = None
    """The number of trailing rows that are not data."""

    @classmethod
    def from_mapping(cls, mapping: Mapping[str, Any] | None) -> Self:
        """Return validated options from the user's `mapping`, or the defaults if it is None."""
        if not mapping:
            return cls()
        options, option_names = dict(mapping), [option.name for option in fields(cls)]
        if unknown_names := options.keys() - option_names:
            name = min(unknown_names, key=str)
            raise build_unknown_name_error(name, option_names, "reading option", "reading")
        if options.get("separator") in _SEPARATOR_NAMES:
            options["separator"] = _SEPARATOR_NAMES[options["separator"]]
        if (tokens := options.get("missing")) is not None:
            options["missing"] = frozenset(map(normalise_label, _to_list(tokens) or [""]))
        keep = _to_list(options.pop("keep", None) or ())
        for rule in keep:
            validate_choice("keep", rule, (*CLEANING_RULES, "all"))
        return cls(**options, keep=frozenset(CLEANING_RULES if "all" in keep else keep))

    @property
    def detects_totals(self) -> bool:
        """Whether trailing rows of totals are detected automatically."""
        return self.footer is None and "totals" not in self.keep

    @property
    def has_custom_missing_tokens(self) -> bool:
        """Whether `missing` contains a non-numeric token."""
        return not all(map(is_number, self.missing or ()))

    @property
    def missing_numbers(self) -> list[float]:
        """The numeric members of `missing`, as floats."""
        codes = sorted(filter(is_number, self.missing or ()))
        return list((parse_numbers("missing", codes, self.decimal) or {}).values())

    def __post_init__(self) -> None:
        if (separator := self.separator) is not None:
            is_valid = len(separator) == 1 and separator not in '"\r\n\0'
            validate_parameter("separator", separator, is_valid, "one character or 'tab'")
        validate_parameter("decimal", self.decimal, self.decimal in (None, ".", ","), "'.' or ','")
        for name in ("skip", "footer", "sample_size"):
            count = getattr(self, name)
            is_valid = count is None or (isinstance(count, Integral) and int(count) >= 0)
            validate_parameter(name, count, is_valid, "a non-negative integer")


def _to_list(value: object) -> list[Any]:
    """Return the items of a collection, or else a list of the scalar or string `value`."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
