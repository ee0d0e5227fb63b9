"""Single mark changes that preserve the Markov equivalence class of a MAG.

Such changes connect all MAGs of a class (Zhang and Spirtes 2005).
"""

from equiclass.graphs.fci_rules import find_discriminating_path
from equiclass.graphs.pag_state import ABSENT, PagState, get_mark, get_source_mark, visit_reachable
from equiclass.graphs.skeleton import ARROW, TAIL
from equiclass.jit import BoolVector, Int8Vector, Int32Vector, jit_inner, jit_kernel


@jit_inner
def _is_mark_changeable(mag: PagState, half_edge: int) -> bool:
    """Return whether a -> b and a <-> b give equivalent MAGs; `half_edge` runs from b to a."""
    skeleton = mag.skeleton
    b, a = skeleton.source[half_edge], skeleton.neighbour[half_edge]
    if get_source_mark(mag, half_edge) != ARROW:
        return False
    for to_c in range(skeleton.offsets[a], skeleton.offsets[a + 1]):
        c = skeleton.neighbour[to_c]
        if c != b and get_source_mark(mag, to_c) == ARROW:
            mark_at_c = get_mark(mag, b, c)
            if mark_at_c == ABSENT or get_mark(mag, c, b) != ARROW or mark_at_c > mag.marks[to_c]:
                return False
    if mag.marks[half_edge] == TAIL:
        mag.current_stamp += 1
        visit_reachable(mag, a, ARROW, mag.current_stamp)
        for to_c in range(skeleton.offsets[b], skeleton.offsets[b + 1]):
            is_descendant = mag.visit_stamps[skeleton.neighbour[to_c]] == mag.current_stamp
            if to_c != half_edge and mag.marks[to_c] == TAIL and is_descendant:
                return False
    return find_discriminating_path(mag, half_edge) < 0


@jit_kernel
def find_changeable_marks(
    mag: PagState, half_edges: Int32Vector, marks: Int8Vector, is_changeable: BoolVector
) -> None:
    """Set `half_edges` to `marks`, and flag in `is_changeable` those that can change singly."""
    for i in range(len(half_edges)):
        mag.marks[half_edges[i]] = marks[i]
    for i in range(len(half_edges)):
        is_changeable[i] = _is_mark_changeable(mag, half_edges[i])
