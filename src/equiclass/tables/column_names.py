"""Heuristics that recognise dates, IDs and group labels from a column's name."""

import re

_GROUP_NOUN = (
    r"(animal|batch|child|class(room)?|cluster|county|district|family|group|hospital|household"
    r"|participant|patient|person|plate|plot|pupil|respondent|school|site|student|subject)"
)
_GROUP_NAME = re.compile(
    rf"{_GROUP_NOUN}([\W_]?(id[a-z0-9]?|nr|no|number|code|name))?", re.IGNORECASE
)
_ID_NAME = re.compile(
    r"(?i:^(index|key|row([\W_]?(id|names?|number))?|unnamed.*)$|(^|[\W_])(id|nr)$|[\W_](no|key)$)"
    r"|^[Nn]o\.?$|[a-z](Id|ID|NR|Nr)$"
)
INDEX_COLUMN = re.compile(r"__index_level_\d+__")
"""The name under which pandas stores its index in Arrow and Parquet."""
_DATE_NAME = re.compile(r"(^|[\W_])(date|datetime|timestamp)$", re.IGNORECASE)


def is_date_name(name: str) -> bool:
    """Return whether `name` denotes a date, such as "visit_date"."""
    return bool(_DATE_NAME.search(name))


def is_group_name(name: str) -> bool:
    """Return whether `name` denotes a grouping unit, such as "school" or "patient_id"."""
    return bool(_GROUP_NAME.fullmatch(name))


def is_id_name(name: str) -> bool:
    """Return whether `name` denotes an identifier of rows or of groups."""
    return bool(_ID_NAME.search(name)) or is_group_name(name)
