"""`Changes`, the public collection of a result's mechanism changes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, overload

import msgspec

from equiclass.designs.summaries import MechanismChange
from equiclass.formats.data_frames import build_data_frame

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, unused-ignore]


class Changes(Sequence[MechanismChange]):
    """The significant changes of mechanisms, as a sequence of `MechanismChange`.

    Parameters
    ----------
    reference : str
        The label of the experiment with which the others are compared.
    estimates : sequence of MechanismChange
        Every estimated change, significant or not.

    Attributes
    ----------
    reference : str
        The label of the reference experiment.
    estimates : tuple of MechanismChange
        Every estimated change. The interval of one that is not significant bounds its size.
    """

    def __init__(self, reference: str, estimates: Sequence[MechanismChange]) -> None:
        self.reference = reference
        self.estimates = tuple(estimates)
        self._significant = tuple(change for change in estimates if change.is_significant)

    def to_frame(self, *, significant_only: bool = True) -> pandas.DataFrame:
        """Return the changes as a data frame.

        Parameters
        ----------
        significant_only : bool, default True
            Whether to omit the estimates that are not significant.

        Returns
        -------
        pandas.DataFrame
            One row per change, and one column per attribute of `MechanismChange`.
        """
        changes = self._significant if significant_only else self.estimates
        frame: pandas.DataFrame = build_data_frame(
            MechanismChange.__struct_fields__, map(msgspec.structs.astuple, changes)
        )
        return frame

    @overload
    def __getitem__(self, index: int) -> MechanismChange: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[MechanismChange]: ...

    def __getitem__(self, index: int | slice) -> MechanismChange | Sequence[MechanismChange]:
        return self._significant[index]

    def __len__(self) -> int:
        return len(self._significant)

    def __str__(self) -> str:
        from equiclass.views.changes import format_changes

        return format_changes(self)

    def __repr__(self) -> str:
        counts = f"{len(self):,} significant of {len(self.estimates):,} estimated"
        return f"<Changes from {self.reference!r}: {counts}>"
