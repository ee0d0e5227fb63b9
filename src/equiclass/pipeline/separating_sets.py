"""The separating set and the p-value of each pair that PC or FCI left non-adjacent."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from equiclass.errors import build_unknown_name_error, validate_parameter
from equiclass.pipeline.messages import SeparatingTest

MIN_LOG_P = -1000
"""The lower bound of a reported log p-value, which is saved with half precision."""


@dataclass(frozen=True, eq=False)
class SeparatingSets:
    """The test with the largest p-value for each pair of variables.

    It uses flat arrays, because 1,000 variables have half a million pairs. The pair `a < b` has the
    index `b * (b - 1) / 2 + a`.

    Attributes
    ----------
    names : tuple of str
        The variable names.
    log_p : ndarray of shape (pair_count,)
        The logarithm of each pair's largest p-value; positive if the pair was not tested.
    pairs : ndarray
        The indices of the pairs whose conditioning set is not empty.
    sizes : ndarray
        The size of the conditioning set of each entry of `pairs`.
    members : ndarray
        The concatenated node indices of those sets.
    withheld : ndarray
        The indices of the pairs that have no edge although no test separated them.
    """

    names: tuple[str, ...]
    log_p: NDArray[Any]
    pairs: NDArray[Any]
    sizes: NDArray[Any]
    members: NDArray[Any]
    withheld: NDArray[Any]

    def get_test(self, a: str, b: str) -> SeparatingTest:
        """Return the test of `a` and `b` with the largest p-value, to about three digits."""
        pair_index, members = self._get_pair_index(a, b), []
        for index in np.flatnonzero(self.pairs == pair_index):
            members = sorted(self.members[self.sizes[:index].sum() :][: self.sizes[index]])
        log_p = float(np.float16(max(self.log_p[pair_index], MIN_LOG_P)))  # the saved precision
        return SeparatingTest(
            tuple(self.names[v] for v in members),
            math.exp(log_p) if log_p <= 0 else None,
            pair_index in self.withheld,
        )

    def _get_pair_index(self, a: str, b: str) -> int:
        if unknown_names := sorted({a, b}.difference(self.names)):
            raise build_unknown_name_error(unknown_names[0], self.names)
        validate_parameter("b", b, a != b, "another variable than a")
        first, second = sorted((self.names.index(a), self.names.index(b)))
        return second * (second - 1) // 2 + first
