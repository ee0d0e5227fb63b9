"""Parsing of formatted numbers: decimal marks, grouping, currencies, units and times."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice, zip_longest
from statistics import median
from unicodedata import normalize

from equiclass.errors import InputError, format_list
from equiclass.tables.cells import MISSING_TOKENS, are_dates
from equiclass.tables.column_names import is_id_name

_NUMERIC_MISSING_TOKEN = re.compile(
    r"n[./]?a\.?|nan|null|none|nil|missing|[-\u2013\u2014.]+|\*|#.*[!?]", re.I
)
"""Missing-value tokens among numbers. Among labels, "None" or "-" may be a category."""
_DECIMAL_MARK_CELL_COUNT = 3000
"""The number of leading cells from which a table's decimal mark is detected."""
_AMBIGUOUS_POINT = re.compile(r"[+-]?[1-9]\d{0,2}\.\d{3}")

_NOTATIONS = {
    mark: re.compile(
        rf"[+-]?(((\d+|[1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        r"(e[+-]?\d+)?|inf(inity)?)",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_FLOAT_TRANSLATIONS = {
    mark: str.maketrans(mark, ".", f"{other} '\u2019") for mark, other in (".,", ",.")
}
_CURRENCY_SYMBOL = "[$\u00a2-\u00a5\u20a0-\u20c0]"
_AFFIXED_NUMBER = re.compile(
    rf"(?P<before>[(+-]?) ?(?P<prefix>[A-Z]{{0,3}}{_CURRENCY_SYMBOL}|%"
    r"|([A-Z]{3}|Rs?\.?|kr\.?|Fr\.)(?= ))?"
    r" ?(?P<number>[(+-]? ?[.,]?\d([\d.,'\u2019 ]{0,40}\d)?([eE][+-]?\d+)?[)-]?)"
    rf"(?P<suffix> ?(%|{_CURRENCY_SYMBOL}|°[CF]?)| [^\d\s()]{{1,6}})?(?P<after>\)?)"
)
"""A number with a currency or unit, and a sign or parenthesis on either side of it."""
_TIME = re.compile(r"(-?)(\d+)((?::[0-5]\d){1,2}(?:\.\d+)?)(?: ?([ap])\.?m\.?)?", re.IGNORECASE)
_MAX_LABEL_COUNT = 10
"""Up to this many distinct values such as "5 mg" or "1:20" are treated as labels."""
_DECORATED_NUMBER = re.compile(r"[^\w\s]{0,2} ?\d[\d., ]{0,30}([^\w\s]{0,2}| [^\d\s]{1,6})")


def is_number(text: str) -> bool:
    """Return whether `text` is a number with a decimal point or a decimal comma."""
    return any(notation.fullmatch(text) for notation in _NOTATIONS.values())


def detect_decimal_mark(rows: Sequence[Sequence[str]], separator: str = "") -> str | None:
    """Return the decimal mark that `rows` imply, or None if they imply none.

    Raise `InputError` if a point may be a thousands separator. That is ruled out if `separator` is
    a comma.
    """
    if mark := _infer_mark_from_syntax(islice(chain.from_iterable(rows), _DECIMAL_MARK_CELL_COUNT)):
        return mark
    if separator == "," or not any("." in "".join(row) for row in rows):
        return None
    for cells in zip_longest(*rows, fillvalue=""):
        # Integers mixed with numbers of exactly three decimals suggest digit grouping.
        non_integers = [
            cell
            for cell in cells
            if not cell.lstrip("-").isdecimal() and cell not in MISSING_TOKENS
        ]
        has_three_digit_integer = any(len(cell) == 3 and cell.isdecimal() for cell in cells)
        is_ambiguous = non_integers and all(map(_AMBIGUOUS_POINT.fullmatch, non_integers))
        if has_three_digit_integer and is_ambiguous:
            raise _build_ambiguous_mark_error(f"The point in {non_integers[0]!r}")
    return None


def _build_ambiguous_mark_error(subject: str) -> InputError:
    return InputError(
        f"{subject} may be a decimal mark or a thousands separator. Name the decimal mark: "
        '`reading={"decimal": ","}` or `reading={"decimal": "."}`.',
        parameter="decimal",
    )


def _infer_mark_from_syntax(cells: Iterable[str]) -> str | None:
    """Return the only decimal mark that some of `cells` require, as "0,5" does, or None.

    "1,234" and "1.234" are valid with either mark.
    """
    matching_marks = {
        tuple(mark for mark, notation in _NOTATIONS.items() if notation.fullmatch(cell.strip()))
        for cell in cells
    }
    required_marks = [marks[0] for marks in matching_marks if len(marks) == 1]
    return required_marks[0] if len(required_marks) == 1 else None


def _infer_mark_from_magnitude(texts: Collection[str]) -> str | None:
    """Return "." if the magnitudes in `texts` imply that commas group thousands, or None.

    Next to 950, "2,100" is 2100: as a decimal it would be written "2,1" and be implausibly small.
    """
    comma_texts = [text for text in texts if "," in text]
    if not comma_texts:
        return None
    integers = [abs(float(text)) for text in texts if re.fullmatch(r"-?\d+", text)]
    has_trailing_zero = any(text.endswith("0") for text in comma_texts)
    return "." if any(integers) and (median(integers) >= 100 or has_trailing_zero) else None


def is_time(text: str) -> bool:
    """Return whether `text` is a clock time or a duration, such as "7:30"."""
    return bool(_TIME.fullmatch(text))


def _parse_time(text: str, field_count: int) -> float:
    """Return the time `text` in the unit of the first of `field_count` fields.

    A shorter time omits the leading field: next to "1:02:03", "59:30" is minutes and seconds.
    """
    [(sign, first_field, other_fields, meridiem)] = _TIME.findall(text)
    components = [float(first_field), *map(float, other_fields.split(":")[1:])]
    if meridiem:
        components[0] = components[0] % 12 + (12 if meridiem in "pP" else 0)
    omitted_count = 0 if meridiem else field_count - len(components)
    total: float = sum(
        component / 60**exponent for exponent, component in enumerate(components, omitted_count)
    )
    return -total if sign else total


def _is_decorated_number(text: str) -> bool:
    return bool(
        _DECORATED_NUMBER.fullmatch(text) or _AFFIXED_NUMBER.fullmatch(text) or is_time(text)
    )


def _strip_units(texts: dict[str, str]) -> dict[str, str]:
    """Return `texts` without their common unit, and with "(5)" and "5-" rewritten as "-5".

    `texts` is returned unchanged if the units differ or the values appear to be labels.
    """
    stripped, units, bracketed_count = {}, set(), 0
    for label, text in texts.items():
        if not (match := _AFFIXED_NUMBER.fullmatch(text)):
            return texts
        number = (match["before"] + match["number"] + match["after"]).replace("( ", "(")
        if negative := re.fullmatch(r"\((.*)\)|(.*)-", number):
            number = f"-{negative[1] or negative[2]}"
            bracketed_count += bool(negative[1])
        stripped[label] = number.replace("- ", "-")
        unit = f"{match['prefix'] or ''}{match['suffix'] or ''}".strip()
        if unit or number.strip("0.,"):  # zero may omit the unit
            units.add(unit)
    are_symbols = all(re.fullmatch(f"%|.*{_CURRENCY_SYMBOL}", unit) for unit in units)
    is_measurement = (
        are_symbols
        or len(texts) > _MAX_LABEL_COUNT
        or any(re.search("[.,]", text) for text in stripped.values())
    )
    if len(units) == 1 and is_measurement and bracketed_count < len(texts):
        return stripped
    return texts


def parse_numbers(
    name: str, labels: Collection[str], decimal: str | None
) -> dict[str, float] | None:
    """Return the number for each non-missing label, or None if `labels` are categories.

    Raise `InputError` if the decimal mark is ambiguous, or if the column `name` is mostly numeric
    but has cells that cannot be parsed.
    """
    texts = {
        label: normalize("NFKC", label).replace("\u2212", "-")
        for label in labels
        if not _NUMERIC_MISSING_TOKEN.fullmatch(label)
    }
    are_counts = len(texts) <= _MAX_LABEL_COUNT and all(
        text.isdecimal() and text != "0" for text in texts.values()
    )
    if are_counts and any(label.casefold() == "none" for label in labels):
        return None  # as in None, 1, 2, 3
    if len(texts) > _MAX_LABEL_COUNT and all(map(is_time, texts.values())):
        field_count = 1 + max(text.count(":") for text in texts.values())
        return {label: _parse_time(text, field_count) for label, text in texts.items()}
    if not all(map(is_number, texts.values())):
        texts = _strip_units(texts)
    mark = (
        decimal
        or _infer_mark_from_syntax(texts.values())
        or _infer_mark_from_magnitude(texts.values())
    )
    unparsed = [
        label for label, text in texts.items() if not _NOTATIONS[mark or "."].fullmatch(text)
    ]
    if not unparsed:
        if not mark and (text := next((t for t in texts.values() if "," in t), "")):
            raise _build_ambiguous_mark_error(f"In column {name!r}, the comma in {text!r}")
        translation = _FLOAT_TRANSLATIONS[mark or "."]
        return {label: float(text.translate(translation)) for label, text in texts.items()} or None
    decorated_count = sum(_is_decorated_number(texts[label]) for label in unparsed)
    number_like_count = len(texts) - len(unparsed) + decorated_count
    is_mostly_numeric = number_like_count > max(_MAX_LABEL_COUNT, len(texts) / 2)
    if is_mostly_numeric and not are_dates(unparsed) and not is_id_name(name):
        raise _build_unparsed_cells_error(name, unparsed)
    return None


def _build_unparsed_cells_error(name: str, cells: list[str]) -> InputError:
    remedies = ["Correct or clear those cells"]
    if any(map(is_number, cells)):
        remedies.append('name the decimal mark with `reading={"decimal": ...}`')
    remedies += ["declare the column categorical with `types=`", "or exclude it"]
    return InputError(
        f"Column {name!r} is mostly numeric, but holds {format_list(map(repr, cells), 3)}. "
        f"{', '.join(remedies)}.",
        parameter="data",
        value=name,
    )
