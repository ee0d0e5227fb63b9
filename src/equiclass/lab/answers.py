"""The workbench user's prior knowledge, in the form in which it is edited.

A variable's *slot* is its position in the knowledge: "exogenous", "randomised", the identifier of a
tier, or "" for none. Edits also accept "first" and "last", which create a tier. An identifier is
never reused, so an edit that waits for a search still names the tier that the user chose.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import combinations, pairwise, product
from typing import Self

from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError, format_list
from equiclass.graphs.graph import NamePair

_ROLES = ("exogenous", "randomised")
_PAIR_FIELDS = ("required", "forbidden", "forbidden_adjacent")


@dataclass(frozen=True)
class Answers:
    """Everything that the user has stated, including about columns that are now excluded.

    Attributes
    ----------
    tier_ids : tuple of str
        The identifiers of all tiers ever created, from earliest to latest.
    tier_id_by_name : mapping of str to str
        The tier of each variable that has one.
    unlinked_tier_ids : frozenset of str
        The tiers that have no edge among their variables.
    orders : frozenset of (str, str)
        The pairs (a, b) in which a comes before b.
    constraints : Knowledge
        The roles and the edge constraints.
    """

    tier_ids: tuple[str, ...] = ()
    tier_id_by_name: Mapping[str, str] = field(default_factory=dict)
    unlinked_tier_ids: frozenset[str] = frozenset()
    orders: frozenset[NamePair] = frozenset()
    constraints: Knowledge = field(default_factory=Knowledge)

    @classmethod
    def from_knowledge(cls, knowledge: Knowledge) -> Self:
        """Return the answers that state `knowledge`."""
        return cls(
            tuple(map(str, range(len(knowledge.tiers)))),
            {name: str(index) for name, index in knowledge.tier_index_by_name.items()},
            frozenset(map(str, knowledge.unlinked_tiers)),
            constraints=Knowledge.from_value(
                knowledge.to_dict() | {"tiers": [], "unlinked_tiers": []}
            ),
        )

    def list_tiers(self, names: Collection[str]) -> dict[str, list[str]]:
        """Return the members among `names` of each tier that has any, by identifier, in order."""
        tiers = {
            tier_id: [name for name in names if self.tier_id_by_name.get(name) == tier_id]
            for tier_id in self.tier_ids
        }
        return {tier_id: members for tier_id, members in tiers.items() if members}

    def to_knowledge(self, names: Collection[str]) -> Knowledge:
        """Return the knowledge that concerns only the variables `names`."""
        fields, tiers = self.constraints.to_dict(), self.list_tiers(names)
        fields["forbidden"] += [[b, a] for a, b in self.orders]
        for key in _PAIR_FIELDS:
            fields[key] = [[a, b] for a, b in fields[key] if a in names and b in names]
        for role in (*_ROLES, "last"):
            fields[role] = [name for name in fields[role] if name in names]
        unlinked = [
            index for index, tier_id in enumerate(tiers) if tier_id in self.unlinked_tier_ids
        ]
        return Knowledge.from_value(fields | {"tiers": tiers.values(), "unlinked_tiers": unlinked})

    def get_slot(self, name: str) -> str:
        """Return the role or the tier of the variable `name`, or "" if it has neither."""
        role = next((role for role in _ROLES if name in getattr(self.constraints, role)), None)
        return role or self.tier_id_by_name.get(name, "")

    def assign_slot(self, name: str, slot: str) -> Self:
        """Return a copy with `name` moved to `slot`; raise `InputError` on a contradiction."""
        tier_ids, new_id = self.tier_ids, str(len(self.tier_ids))
        if slot in ("first", "last"):
            tier_ids, slot = (new_id, *tier_ids) if slot == "first" else (*tier_ids, new_id), new_id
        if slot not in ("", *_ROLES, *tier_ids):
            raise InputError(f"There is no tier {slot!r}.")
        fields = self.constraints.to_dict()
        for role in _ROLES:
            fields[role] = [other for other in fields[role] if other != name]
        if slot in _ROLES:
            fields[slot].append(name)
        assignments = {**self.tier_id_by_name, name: slot}
        return replace(
            self,
            tier_ids=tier_ids,
            tier_id_by_name={key: tier for key, tier in assignments.items() if tier in tier_ids},
            constraints=Knowledge.from_value(fields),
        )._validate_order()

    def constrain_pair(self, action: str, a: str, b: str) -> Self:
        """Return a copy with the answers on the pair replaced; raise `InputError` on a cycle.

        "order_pair" puts `a` before `b`, "forbid_edge" forbids any edge, and "clear_pair" states
        nothing.
        """
        fields, orders = self.constraints.to_dict(), self.orders - {(a, b), (b, a)}
        for key in _PAIR_FIELDS:
            fields[key] = [pair for pair in fields[key] if set(pair) != {a, b}]
        if action == "order_pair":
            orders |= {(a, b)}
        elif action == "forbid_edge":
            fields["forbidden_adjacent"].append((a, b))
        answers = replace(self, orders=orders, constraints=Knowledge.from_value(fields))
        return answers._validate_order()

    def _validate_order(self) -> Self:
        """Return `self`, or raise an `InputError` that names a cycle in the stated order."""
        tiers = self.list_tiers(sorted(self.tier_id_by_name)).values()
        tier_pairs = (pair for tier_pair in combinations(tiers, 2) for pair in product(*tier_pair))
        origins = dict.fromkeys(tier_pairs, " (by their tiers)")
        origins |= dict.fromkeys(sorted(self.constraints.required), " (by a required edge)")
        origins |= dict.fromkeys(sorted(self.orders), "")
        sorter = TopologicalSorter[str]()
        for a, b in origins:
            sorter.add(b, a)
        try:
            sorter.prepare()
        except CycleError as error:
            claims = (f"{a} before {b}{origins[a, b]}" for a, b in pairwise(error.args[1]))
            raise InputError(
                f"These answers contradict each other: {format_list(claims, 20)}. The last one was "
                "not applied."
            ) from None
        return self
