"""Prior knowledge: the user's constraints on the graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral
from typing import Any

from equiclass.equivalence import messages
from equiclass.errors import InputError, build_unknown_name_error, validate_parameter
from equiclass.graphs.graph import MAX_REPR_LENGTH, Graph, NamePair, sort_pair
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.input_types import to_name
from equiclass.messages import Message


@dataclass(frozen=True, init=False, repr=False)
class Knowledge:
    """Immutable prior knowledge about the graph, checked for contradictions.

    `first | second` combines two instances, of which at most one may have tiers.

    Parameters
    ----------
    required : iterable of (str, str), default ()
        The directed edges `(cause, effect)` that must be present.
    forbidden : iterable of (str, str), default ()
        The directed edges `(cause, effect)` that must be absent. The reverse edge is allowed.
    forbidden_adjacent : iterable of (str, str), default ()
        The pairs that have no edge in either direction.
    tiers : iterable of (str or iterable of str), default ()
        Sets of variables, from earliest to latest. No edge points to an earlier tier. Variables in
        no tier are unconstrained.
    unlinked_tiers : iterable of int, default ()
        The zero-based indices of the tiers that have no edge among their variables.
    exogenous : str or iterable of str, default ()
        The variables that no other column causes. Two of them may be correlated, and their edge
        then represents an unmeasured confounder.
    randomised : str or iterable of str, default ()
        The variables that have no cause among the columns and share no confounder with them.
    randomized : str or iterable of str, default ()
        Another spelling of `randomised`. The two are merged.
    last : str or iterable of str, default ()
        The variables that come after all others, such as an outcome. They can cause only each
        other.

    Attributes
    ----------
    required, forbidden, forbidden_adjacent : frozenset of (str, str)
        The edge constraints. Each pair in `forbidden_adjacent` is sorted.
    tiers : tuple of frozenset of str
        The tiers, from earliest to latest.
    unlinked_tiers : frozenset of int
        The indices of the tiers without internal edges.
    exogenous, randomised, last : frozenset of str
        The variables with each role.

    Raises
    ------
    InputError
        If an argument is malformed or the constraints contradict each other.

    Examples
    --------
    >>> import equiclass as eq
    >>> knowledge = eq.Knowledge(tiers=[["age"], ["smoking", "cancer"]])
    >>> eq.EquivalenceClass("age -- smoking -- cancer").knowing(knowledge).size
    1
    """

    required: frozenset[NamePair]
    forbidden: frozenset[NamePair]
    forbidden_adjacent: frozenset[NamePair]
    tiers: tuple[frozenset[str], ...]
    unlinked_tiers: frozenset[int]
    exogenous: frozenset[str]
    randomised: frozenset[str]
    last: frozenset[str]

    def __init__(
        self,
        required: Iterable[Sequence[str]] = (),
        forbidden: Iterable[Sequence[str]] = (),
        forbidden_adjacent: Iterable[Sequence[str]] = (),
        tiers: Iterable[str | Iterable[str]] = (),
        unlinked_tiers: Iterable[int] = (),
        exogenous: str | Iterable[str] = (),
        randomised: str | Iterable[str] = (),
        randomized: str | Iterable[str] = (),
        last: str | Iterable[str] = (),
    ) -> None:
        validate_parameter("tiers", tiers, not isinstance(tiers, str), "a list of lists of names")
        nonadjacent_pairs = _to_pair_set("forbidden_adjacent", forbidden_adjacent)
        vars(self).update(
            required=_to_pair_set("required", required),
            forbidden=_to_pair_set("forbidden", forbidden),
            forbidden_adjacent=frozenset(sort_pair(a, b) for a, b in nonadjacent_pairs),
            tiers=tuple(map(_to_name_set, tiers)),
            unlinked_tiers=frozenset(unlinked_tiers),
            exogenous=_to_name_set(exogenous),
            randomised=_to_name_set(randomised) | _to_name_set(randomized),
            last=_to_name_set(last),
        )
        self._check_tiers()
        self._check_last_variables()
        self._check_required_edges()

    @classmethod
    def from_value(cls, value: Knowledge | Mapping[str, object] | None) -> Knowledge:
        """Convert the value of a `knowledge` parameter to a `Knowledge`.

        :meta private:

        Parameters
        ----------
        value : Knowledge, mapping or None
            An instance, a mapping of the constructor's arguments, or None for no knowledge.

        Returns
        -------
        Knowledge
            The instance that `value` describes.

        Raises
        ------
        InputError
            If `value` has another type or an unknown key, or its constraints are invalid.
        """
        if isinstance(value, Knowledge):
            return value
        if value is None:
            return EMPTY_KNOWLEDGE
        validate_parameter("knowledge", value, isinstance(value, Mapping), "a Knowledge or a dict")
        field_names = [field.name for field in fields(cls)]
        if unknown_keys := set(value) - {*field_names, "randomized"}:
            raise build_unknown_name_error(
                min(unknown_keys), field_names, "kind of knowledge", "knowledge"
            )
        arguments: Mapping[str, Any] = value
        return cls(**arguments)

    def to_dict(self) -> dict[str, list[Any]]:
        """Return the constraints as JSON-compatible lists.

        Returns
        -------
        dict of str to list
            The value of each attribute, in a form that `from_value` accepts.
        """
        return {
            "required": sorted(map(list, self.required)),
            "forbidden": sorted(map(list, self.forbidden)),
            "forbidden_adjacent": sorted(map(list, self.forbidden_adjacent)),
            "tiers": [sorted(tier) for tier in self.tiers],
            "unlinked_tiers": sorted(self.unlinked_tiers),
            "exogenous": sorted(self.exogenous),
            "randomised": sorted(self.randomised),
            "last": sorted(self.last),
        }

    @cached_property
    def tier_index_by_name(self) -> dict[str, int]:
        """The tier index of each variable that is in a tier.

        :meta private:
        """
        return {name: tier_index for tier_index, tier in enumerate(self.tiers) for name in tier}

    @cached_property
    def names(self) -> frozenset[str]:
        """The names of all variables that a constraint refers to."""
        return frozenset(self.tier_index_by_name).union(
            *self.required,
            *self.forbidden,
            *self.forbidden_adjacent,
            self.exogenous,
            self.randomised,
            self.last,
        )

    def __bool__(self) -> bool:
        return bool(self.names)

    def __or__(self, other: Knowledge) -> Knowledge:
        """Return the union of the constraints.

        At most one operand may have tiers, because two lists of tiers define no common order.
        """
        if self.tiers and other.tiers:
            raise InputError(
                "Only one operand of | may have tiers, because two lists define no common order.",
                parameter="tiers",
                value=other.tiers,
            )
        other_fields = other.to_dict()
        return Knowledge.from_value(
            {name: values + other_fields[name] for name, values in self.to_dict().items()}
        )

    def __str__(self) -> str:
        """Return the constructor call that builds this instance."""
        arguments = [f"{name}={values!r}" for name, values in self.to_dict().items() if values]
        return f"Knowledge({', '.join(arguments)})"

    def __repr__(self) -> str:
        if len(self.names) <= MAX_REPR_LENGTH and len(text := str(self)) <= MAX_REPR_LENGTH:
            return text
        return f"<Knowledge: constraints on {len(self.names):,} variables>"

    def get_violation_reason(self, a: str, b: str) -> Message | None:
        """Return the constraint that the edge `a -> b` would violate.

        :meta private:

        Parameters
        ----------
        a, b : str
            The names of the cause and the effect.

        Returns
        -------
        Message or None
            A record whose `str` states the constraint, or None if the edge is allowed.
        """
        if b in self.randomised:
            return messages.RandomisedVariable(b)
        if b in self.exogenous and not self.is_noncausal_pair(a, b):
            return messages.ExogenousVariable(b)
        if (b, a) in self.required:
            return messages.RequiredEdge(b, a)
        if (a, b) in self.forbidden:
            return messages.ForbiddenEdge(a, b)
        if sort_pair(a, b) in self.forbidden_adjacent:
            return messages.ForbiddenAdjacency(a, b)
        if a in self.last and b not in self.last:
            return messages.LastVariable(a)
        tier_of_a, tier_of_b = self.tier_index_by_name.get(a), self.tier_index_by_name.get(b)
        if tier_of_a is None or tier_of_b is None:
            return None
        if tier_of_a > tier_of_b:
            return messages.TierOrder(earlier=b, later=a)
        if tier_of_a == tier_of_b and tier_of_a in self.unlinked_tiers:
            return messages.UnlinkedTier(a, b)
        return None

    def is_noncausal_pair(self, a: str, b: str) -> bool:
        """Return whether an edge between `a` and `b` represents correlation only.

        :meta private:

        Parameters
        ----------
        a, b : str
            The names of two variables, in either order.

        Returns
        -------
        bool
            True if both are exogenous and neither is randomised.
        """
        return {a, b} <= self.exogenous - self.randomised

    def get_known_mark(self, a: str, b: str) -> int:
        """Return the mark at `b` that the knowledge implies on a PAG's edge with `a`.

        :meta private:

        Parameters
        ----------
        a, b : str
            The names of the edge's endpoints.

        Returns
        -------
        int
            0 for a tail, 1 for an arrowhead, or 2 for a circle if neither is implied.
        """
        if self.get_violation_reason(b, a) or a in self.exogenous:
            return ARROW
        return TAIL if (b, a) in self.required or b in self.randomised else CIRCLE

    def allows_confounding(self, a: str, b: str) -> bool:
        """Return whether `a` and `b` may share an unmeasured confounder.

        :meta private:

        Parameters
        ----------
        a, b : str
            The names of two variables, in either order.

        Returns
        -------
        bool
            False if either is randomised, or if no edge is allowed between them.
        """
        tier = self.tier_index_by_name.get(a)
        return not (
            (tier in self.unlinked_tiers and tier == self.tier_index_by_name.get(b))
            or {a, b} & self.randomised
            or sort_pair(a, b) in self.forbidden_adjacent
        )

    def check_names(self, valid_names: Iterable[str]) -> None:
        """Check that every constraint refers to known variables.

        :meta private:

        Parameters
        ----------
        valid_names : iterable of str
            The names of the known variables.

        Raises
        ------
        InputError
            If a constraint refers to a name that is not in `valid_names`.
        """
        valid_names = set(valid_names)
        if unknown_names := self.names - valid_names:
            error = build_unknown_name_error(min(unknown_names), sorted(valid_names))
            raise InputError(f"In the knowledge: {error}", parameter="knowledge", value=error.value)

    def _check_tiers(self) -> None:
        for tier_index, tier in enumerate(self.tiers):
            for name in sorted(tier):
                if self.tier_index_by_name[name] != tier_index:
                    raise InputError(
                        f"The knowledge puts {name} in more than one tier.",
                        parameter="tiers",
                        value=name,
                    )
        validate_parameter(
            "unlinked_tiers",
            set(self.unlinked_tiers),
            self.unlinked_tiers <= set(range(len(self.tiers))),
            f"zero-based indices below the number of tiers, {len(self.tiers)}",
        )

    def _check_last_variables(self) -> None:
        if root_names := self.last & (self.exogenous | self.randomised):
            raise InputError(
                f"The knowledge makes {min(root_names)} both last and exogenous or randomised, so "
                "it could have neither a cause nor an effect.",
                parameter="last",
                value=min(root_names),
            )
        for name in sorted(self.last & self.tier_index_by_name.keys()):
            later_tiers = self.tiers[self.tier_index_by_name[name] + 1 :]
            if later_names := frozenset[str]().union(*later_tiers) - self.last:
                raise InputError(
                    f"The knowledge contradicts itself: {name} is last, but {min(later_names)} is "
                    "in a later tier.",
                    parameter="last",
                    value=name,
                )

    def _check_required_edges(self) -> None:
        if not self.required:
            return
        for a, b in sorted(self.required):
            violation = self.get_violation_reason(a, b)
            if violation is None and b in self.exogenous:
                violation = messages.ExogenousVariable(b)
            if violation is not None:
                raise InputError(
                    f"The knowledge contradicts itself: {a} -> {b} is required, but {violation}.",
                    parameter="required",
                    value=(a, b),
                )
        try:
            Graph(self.names, self.required)
        except InputError as error:
            raise InputError(
                f"The required edges contradict each other. {error}",
                parameter="required",
                value=sorted(self.required),
            ) from None


def _to_name_set(names: str | Iterable[str]) -> frozenset[str]:
    return frozenset(map(to_name, [names] if isinstance(names, str | Integral) else names))


def _to_pair_set(parameter: str, edges: Iterable[Sequence[str]]) -> frozenset[NamePair]:
    """Return `edges`, the value of `parameter`, as a set of pairs of names."""
    pairs = list(edges)
    for pair in pairs:
        is_pair = not isinstance(pair, str) and hasattr(pair, "__len__") and len(pair) == 2
        validate_parameter(parameter, pair, is_pair, "a list of pairs of names")
    return frozenset((to_name(a), to_name(b)) for a, b in pairs)


EMPTY_KNOWLEDGE = Knowledge()
