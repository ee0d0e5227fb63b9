"""Record types with which a suite declares its benchmarks.

A suite is a module of `benchmarks.suites`. Its list `WORKLOADS` gives the figures of the manual,
and its optional list `EXTRA_WORKLOADS` runs only with `--extra`.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from importlib import import_module
from typing import Any, NamedTuple

EQUICLASS_LABEL = "equiclass"


class Implementation(NamedTuple):
    """One implementation under test.

    `run` is timed on `prepare(case)`. `parse_result(case, result)` is passed to
    `Workload.compute_metrics`. All implementations of a workload get the same case.
    """

    run: Callable[[Any], Any]
    prepare: Callable[[Any], Any] = lambda case: case
    parse_result: Callable[[Any, Any], Any] = lambda case, result: result


@dataclass(frozen=True)
class Workload:
    """A benchmark problem and the implementations to compare on it.

    `build_case(seed)` returns a case, and `compute_metrics(case, output)` a dict of metrics such as
    the SHD, which are averaged over `seed_count` seeds. If `is_timed`, warm-up runs are discarded,
    and times are reported relative to the first of `implementations`. A workload with a
    `core_count` above 1 runs while no other does.
    """

    name: str
    build_case: Callable[[int], Any]
    implementations: dict[str, Implementation]
    compute_metrics: Callable[[Any, Any], dict[str, float]] = lambda case, output: {}
    _: KW_ONLY
    seed_count: int = 1
    is_timed: bool = False
    core_count: int = 1


def load_workloads(suite: str, includes_extra: bool = True) -> list[Workload]:
    """Return the workloads of `suite`, with the extra ones last."""
    module = import_module(f"benchmarks.suites.{suite}")
    return module.WORKLOADS + (getattr(module, "EXTRA_WORKLOADS", []) if includes_extra else [])
