"""Interpretation of a cell's text as a label, a date or a missing value."""

import re
from collections.abc import Collection
from unicodedata import normalize

MISSING_TOKENS = (
    *("", "?", ".", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "#N/A", "#NA", "<NA>"),
    *("NaN", "nan", "NAN", "NaT", "NULL", "Null", "null", "\\N"),
)

_REGION_CODE = re.compile(
    r"[A-Z]{2}|(?i:E?MEA|APAC|APJ|ANZ|LATAM|MENA|ROW|EUR|Europe|Asia.*|Africa|Oceania|Other)"
)
_GENOTYPE = re.compile("[ABCGT]{2}")
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?|\d{4}-[01]\d"
    r"|(\d\d?[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -](\d\d?, )?\d{4})"
    r"([ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)
_REDUNDANT_ZEROS = re.compile(r"(-?\d+)\.0+|(\d{4}-\d\d-\d\d)[ T]00:00:00")
_FORMULA = re.compile(r"'*[\s=+\-@]")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def normalise_label(cell: object) -> str:
    """Return the canonical text of `cell`, independent of its file format and type.

    A blank or null cell gives the empty string.
    """
    text = "" if cell is None else normalize("NFC", str(cell).strip(" \0").strip())
    if not isinstance(cell, str) and text in MISSING_TOKENS:
        return ""
    if text.lower() in ("true", "false"):
        return text.capitalize()
    if match := _REDUNDANT_ZEROS.fullmatch(text):
        return match[1] or match[2]
    return unescape_formula(text)


def find_missing_tokens(labels: set[str]) -> set[str]:
    """Return the members of `labels` that denote a missing value.

    Among region codes, "NA" is a label (North America or Namibia).
    """
    missing_tokens = labels.intersection(MISSING_TOKENS)
    other_labels = labels - missing_tokens - {"-"}
    are_genotypes = all(map(_GENOTYPE.fullmatch, other_labels))
    if all(map(_REGION_CODE.fullmatch, other_labels)) and not are_genotypes:
        missing_tokens.discard("NA")
    return missing_tokens


def are_dates(labels: Collection[str]) -> bool:
    """Return whether `labels` is non-empty and every label is formatted as a date."""
    return bool(labels) and all(map(_DATE.fullmatch, labels))
