"""The interface between identification and estimation."""

from typing import NamedTuple

from equiclass.errors import InputError


class NotIdentifiedError(InputError):
    """The graph does not identify the effect. The message is the reason, as a clause."""


class IdentificationStrategy(NamedTuple):
    """The variables with which an effect is estimated.

    Attributes
    ----------
    covariates : tuple of str
        The adjustment set.
    mediators : frozenset of str
        All nodes on causal paths, including the outcome.
    is_optimal : bool
        Whether `covariates` is the optimal adjustment set.
    instruments, front_door : tuple of str
        The instruments or the front-door mediators, if adjustment alone is insufficient.
    intermediates : tuple of str
        The variables that follow the first cause in a g-formula, in causal order.
    """

    covariates: tuple[str, ...]
    mediators: frozenset[str]
    is_optimal: bool = False
    instruments: tuple[str, ...] = ()
    front_door: tuple[str, ...] = ()
    intermediates: tuple[str, ...] = ()

    @property
    def auxiliary_variables(self) -> tuple[str, ...]:
        """The instruments, the front-door mediators, or the intermediate variables."""
        return self.instruments or self.front_door or self.intermediates
