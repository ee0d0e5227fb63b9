"""Formatting of class sizes, which can exceed Python's limit of 4,300 digits for `str(int)`."""

from fractions import Fraction

from gmpy2 import mpz


class PrintableInt(int):
    """An `int` that converts to text regardless of its number of digits."""

    def __repr__(self) -> str:
        return str(mpz(self))

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return repr(self) if spec in ("", "d") else super().__format__(spec)


def to_printable_int(class_size: int) -> int:
    """Return `class_size`, as a `PrintableInt` if it approaches Python's digit limit."""
    return class_size if class_size.bit_length() < 14_000 else PrintableInt(class_size)


def is_size_abbreviated(class_size: int | Fraction) -> bool:
    """Return whether `format_class_size` shows only the leading digits of `class_size`."""
    return class_size >= 10**12


def format_class_size(class_size: int | Fraction) -> str:
    """Format `class_size` as `1,024` or `3.4`, or from 10**12 as `about 3.06e614`."""
    if is_size_abbreviated(class_size):
        digits = str(mpz(int(class_size)))
        return f"about {digits[0]}.{digits[1:3]}e{len(digits) - 1}"
    if class_size == int(class_size):
        return f"{int(class_size):,}"
    return f"{float(class_size):,.1f}"


def format_dag_count(class_size: int) -> str:
    """Format `class_size` with its unit, as in `1 DAG` or `1,024 DAGs`."""
    return f"{format_class_size(class_size)} {'DAG' if class_size == 1 else 'DAGs'}"
