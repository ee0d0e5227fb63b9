"""The validated options that determine a discovery's result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import get_args

from equiclass.choices import ColliderRule, Intervention, Method, Model
from equiclass.constants import DEFAULT_CERTAINTY, DEFAULT_TOLERANCE
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError, validate_choice, validate_parameter
from equiclass.input_types import GroupColumns

METHODS: tuple[Method, ...] = get_args(Method)
MODELS: tuple[Model, ...] = get_args(Model)


@dataclass(frozen=True)
class DiscoveryOptions:
    """The options of `discover`, under the same names, validated on construction.

    Each parameter of `discover` that affects the search is an attribute. None selects the method's
    default.

    :meta private:
    """

    method: Method = "auto"
    seed: int = 0
    time_limit: float | None = None
    model: Model = "auto"
    knowledge: Knowledge = field(default_factory=Knowledge)
    targets: Mapping[str, tuple[str, ...]] | None = None
    intervention: Intervention = "soft"
    trust_targets: bool = False
    alpha: float | None = None
    colliders: ColliderRule = "evidence"
    max_depth: int | None = None
    tolerance: float = DEFAULT_TOLERANCE
    certainty: float = DEFAULT_CERTAINTY
    hidden: bool = False
    time: str | None = None
    lags: int | None = None
    weights: str | None = None
    survival: Mapping[str, str] = field(default_factory=dict)
    score: Callable[..., float] | None = None
    test: Callable[..., float] | None = None

    def __post_init__(self) -> None:
        validate_choice("method", self.method, METHODS)
        validate_choice("model", self.model, MODELS)
        validate_choice("colliders", self.colliders, get_args(ColliderRule))
        validate_choice("intervention", self.intervention, get_args(Intervention))
        validate_parameter("seed", self.seed, self.seed >= 0, "at least 0")
        validate_parameter("tolerance", self.tolerance, 0 <= self.tolerance <= 1, "in [0, 1]")
        validate_parameter("certainty", self.certainty, 0 <= self.certainty <= 1, "in [0, 1]")
        if self.time_limit is not None:
            validate_parameter("time_limit", self.time_limit, self.time_limit > 0, "positive")
        if self.alpha is not None:
            validate_parameter("alpha", self.alpha, 0 < self.alpha < 1, "in (0, 1)")
        if self.max_depth is not None:
            validate_parameter("max_depth", self.max_depth, self.max_depth >= 0, "at least 0")
        if self.lags is not None:
            is_valid = type(self.lags) is int and self.lags > 0
            validate_parameter("lags", self.lags, is_valid, "an integer of at least 1")
        for is_valid, constraint in (
            (not self.score or not self.uses_tests, "'order' or 'ges' with `score=`"),
            (not self.test or self.uses_tests, "'pc' or 'fci' with `test=`"),
            (not self.hidden or self.method != "pc", "'fci', 'order' or 'ges' with `hidden=True`"),
        ):
            validate_parameter("method", self.method, is_valid, constraint)

    @property
    def resolved_method(self) -> Method:
        """The method to run, with "auto" resolved to "order", "pc" or "fci"."""
        if self.method != "auto":
            return self.method
        return ("fci" if self.hidden else "pc") if self.uses_tests else "order"

    @property
    def uses_tests(self) -> bool:
        """Whether the method is constraint-based: PC or FCI."""
        return self.method in ("pc", "fci") or (self.method == "auto" and self.test is not None)

    @property
    def allows_hidden_causes(self) -> bool:
        """Whether the result is a PAG."""
        return self.hidden or self.method == "fci"


_DEFAULT_OPTIONS = DiscoveryOptions()


def validate_design(
    options: DiscoveryOptions, group: GroupColumns | None, experiment: str | None
) -> None:
    """Raise `InputError` if `options` don't suit the design, or one of them would do nothing."""
    has_time, is_custom = options.time is not None, bool(options.score or options.test)
    if has_time:
        validate_parameter("group", group, group != options.time, "another column than `time=`")
    if is_custom and (has_time or group is not None or experiment is not None):
        parameter = "score" if options.score else "test"
        raise InputError(
            f"A custom {parameter} can't be combined with `group=`, `experiment=` or `time=`.",
            parameter=parameter,
            value=options.score or options.test,
        )
    has_groups = group is not None and not has_time  # a panel's units get no tests between groups
    has_experiments = experiment is not None
    if has_groups and options.trust_targets and has_experiments:
        raise InputError(
            "trust_targets can't be combined with `group=`, since groups shift variables that no "
            "experiment targets.",
            parameter="trust_targets",
            value=True,
        )
    tests = '`method="pc"` or `method="fci"`'
    for parameter, is_applicable, requirement in (
        ("trust_targets", has_experiments, "`experiment=`"),
        ("intervention", has_experiments, "`experiment=`"),
        ("tolerance", has_groups, "`group=`, without `time=`"),
        ("alpha", options.uses_tests or has_groups, f"`group=`, {tests}"),
        ("lags", has_time, "`time=`"),
        ("weights", not has_time, "a table without `time=`"),
        ("survival", not has_time, "a table without `time=`"),
        ("colliders", options.uses_tests, tests),
        ("max_depth", options.uses_tests, tests),
        ("model", not is_custom, "a built-in score or test"),
    ):
        value = getattr(options, parameter)
        if not is_applicable and value != getattr(_DEFAULT_OPTIONS, parameter):
            raise InputError(
                f"{parameter} would do nothing here, as it needs {requirement}; got {value!r}",
                parameter=parameter,
                value=value,
            )
