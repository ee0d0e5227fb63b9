"""The file name suffixes of each table format."""

from pathlib import Path

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET_SUFFIXES = (".parquet", ".pq")
READSTAT_SUFFIXES = (".dta", ".sav", ".zsav", ".por", ".xpt", ".sas7bdat")
UNSUPPORTED_SUFFIXES = (".arrow", ".feather", ".h5", ".npy", ".rds", ".zip", ".zst")
"""Suffixes of table formats that cannot be read."""


def has_binary_suffix(path: Path) -> bool:
    """Return whether the suffix of `path` denotes a binary or compressed table."""
    return path.suffix.lower() in (
        ".gz",
        *WORKBOOK_SUFFIXES,
        *PARQUET_SUFFIXES,
        *READSTAT_SUFFIXES,
        *UNSUPPORTED_SUFFIXES,
    )
