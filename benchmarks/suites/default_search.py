"""`discover` with default options, compared with the peers' best score-based searches."""

from functools import partial

from benchmarks.cases import (
    compute_shd,
    format_case_name,
    simulate_case,
    wrap_andrey,
    wrap_equiclass,
    wrap_flop,
    wrap_tetrad,
)
from benchmarks.workload import EQUICLASS_LABEL, Workload

BEST_CLASS = {f"{EQUICLASS_LABEL}, certainty=0": wrap_equiclass(certainty=0)}
FLOP = {"FLOP": wrap_flop(0)}
FLOP_WITH_RESTARTS = {"FLOP, 20 restarts": wrap_flop(20)}
BOSS = {"tetrad-port BOSS": wrap_tetrad("boss", penalty_discount=2.0)}
XGES = {"andrey XGES, penalty 4": wrap_andrey("xges", lambda_value=4)}
GES = {"andrey GES": wrap_andrey("ges", score_func="local_score_BIC_categorical")}
PC = {"andrey PC": wrap_andrey("pc", alpha=0.01, indep_test="gsq")}


def build_workload(kind, node_count, degree, row_count, peers, seed_count=5, shape="random"):
    name = format_case_name(kind, node_count, degree, row_count, shape)
    build_case = partial(simulate_case, node_count, degree, row_count, kind, shape=shape)
    return Workload(
        name,
        build_case,
        {EQUICLASS_LABEL: wrap_equiclass()} | peers,
        compute_shd,
        seed_count=seed_count,
        is_timed=True,
    )


WORKLOADS = [
    build_workload("continuous", 10, 3, 500, BEST_CLASS | FLOP | FLOP_WITH_RESTARTS, 300),
    build_workload("continuous", 20, 4, 1000, BEST_CLASS | FLOP | FLOP_WITH_RESTARTS, 150),
    build_workload("continuous", 50, 8, 1000, FLOP_WITH_RESTARTS, 8),
    build_workload("continuous", 60, 4, 2000, FLOP_WITH_RESTARTS, 8),
    build_workload("continuous", 100, 4, 5000, FLOP, 8),
    build_workload("continuous", 500, 4, 5000, XGES, 2),
    build_workload("continuous", 1000, 2, 2000, XGES, 4),
    build_workload("continuous", 200, 4, 2000, XGES, 2, "scale-free"),
    build_workload("continuous", 500, 2, 100, XGES, 3),
    build_workload("categorical", 100, 3, 20000, GES, 2),
]
EXTRA_WORKLOADS = [
    build_workload("continuous", 30, 12, 2000, FLOP | FLOP_WITH_RESTARTS | BOSS),
    build_workload("continuous", 5000, 2, 5000, {}, 1),
    build_workload("categorical", 37, 2.5, 20000, GES | PC, 10),
]
