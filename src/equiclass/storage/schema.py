"""The saved format, as msgspec structs that are validated on reading.

These structs define the keys under `saved`, so that renaming a class or field of the running
program can't change them. A field with a default is absent from some earlier format version. Within
a version, keys may be added, but are never removed or reinterpreted.
"""

from typing import Any, Literal

from msgspec import Struct, field

from equiclass.choices import ColliderRule, Intervention, Method, Model

type NodePair = tuple[str, str]
type TypedEdge = tuple[str, str, str]
"""Two node names and an edge type, as in `Graph.edges`."""
type JsonObject = dict[str, Any]
type PackedArray = str
"""An array's little-endian bytes, compressed with zlib and encoded as base64."""


class SavedOptions(Struct, forbid_unknown_fields=True, kw_only=True):
    """The options of `discover`. `score` and `test` record only that a custom one was used."""

    method: Method
    seed: int
    time_limit: int | float | None
    model: Model
    knowledge: JsonObject
    targets: dict[str, tuple[str, ...]] | None
    intervention: Intervention
    trust_targets: bool
    alpha: float | None
    colliders: ColliderRule
    max_depth: int | None
    tolerance: float
    certainty: float = 0.8
    hidden: bool = False
    time: str | None = None
    lags: int | None = None
    weights: str | None = None
    survival: dict[str, str] = {}
    score: bool
    test: bool


class SavedDataSummary(Struct):
    """The columns, types and row counts of the table."""

    row_count: int = field(name="rows")
    input_row_count: int = field(name="rows_read")
    types: dict[str, str]
    excluded_columns: dict[str, str] = field(name="set_aside")
    notes: tuple[str, ...]
    levels: dict[str, tuple[str, ...]] = {}
    group: str | None = None
    group_count: int = field(default=0, name="groups")
    experiment: str | None = None
    experiment_count: int = field(default=0, name="experiments")
    ordered: tuple[str, ...] = ()
    cleaned: tuple[str, ...] = ()
    source: str | None = None
    non_variables: tuple[str, ...] = ()
    free_text_columns: tuple[str, ...] = ()
    is_covariance: bool = False
    footer_row_count: int = 0
    group_columns: tuple[str, ...] = ()
    tier_indices: dict[str, int] = {}


class SavedMoments(Struct):
    """Standard deviations, and the upper triangle of the correlation matrix by rows."""

    deviations: list[float]
    correlations: list[float]


class SavedLagMoments(Struct):
    """The covariance matrix of the series at all lags."""

    covariance: list[list[float]]
    effective_sample_size: float = field(name="rows")


class SavedDagPosterior(Struct):
    """Sampled DAGs. `present` and `compelled` have one row of bits per entry of `pairs`."""

    draw_count: int = field(name="draws")
    chain_count: int = field(name="chains")
    pairs: PackedArray
    edge_probabilities: PackedArray = field(name="chances")
    misspecified_draws: PackedArray = field(name="redirected")
    present: PackedArray
    compelled: PackedArray


class SavedMagPosterior(Struct):
    """The marks of sampled MAGs and of their PAGs by half-edge, and the point estimate's PAG."""

    draw_count: int = field(name="draws")
    chain_count: int = field(name="chains")
    half_edges: PackedArray = field(name="halves")
    mags: PackedArray
    pags: PackedArray
    best_pag: list[TypedEdge] = field(name="best")


class SavedSeparatingSets(Struct):
    """For PC and FCI, the test that removed each absent edge."""

    log_p: PackedArray
    pairs: PackedArray
    sizes: PackedArray
    members: PackedArray
    withheld: PackedArray


class SavedFit(Struct):
    """The point estimate and the posterior.

    `evidence` and `details` hold the documented dicts, whose keys the `Summary` structs define.
    Before version 3 there are no `class_edges`: the best class has the result's adjacencies.
    """

    method: str
    model: str
    constraints: list[tuple[str, str, str, str]] | None = field(name="grounds")
    best_dag: list[NodePair] | None
    evidence: list[tuple[str, str, JsonObject]]
    reasons: list[tuple[str, str, str]]
    details: JsonObject
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]
    separating_sets: SavedSeparatingSets | None = field(name="separations")
    unearned: list[NodePair] | None = None
    lag_moments: SavedLagMoments | None = field(default=None, name="dynamics")
    posterior: SavedDagPosterior | None = None
    tail_probabilities: tuple[tuple[str, str, float], ...] = field(default=(), name="tails")
    class_edges: list[TypedEdge] | None = None
    best_mag: list[TypedEdge] | None = None
    mag_posterior: SavedMagPosterior | None = field(default=None, name="marks")


class SavedCheck(Struct):
    """The outcome of one assumption check."""

    name: str
    status: Literal["passed", "noted", "warning", "untested"]
    assumption: str
    finding: str
    advice: str = ""
    variables: tuple[str, ...] = ()


class SavedOverlap(Struct):
    """The range of the propensity score, and the proportion of rows without overlap."""

    minimum: float = field(name="least")
    maximum: float = field(name="most")
    unmatched: float


class SavedRobustness(Struct):
    """A robustness value, and the partial R² values of the strongest measured covariate."""

    value: float
    covariate: str | None
    on_cause: float | None
    on_outcome: float | None


class SavedUncleanedEstimate(Struct):
    """An estimate that includes the cells that cleaning removed from `columns`."""

    value: float
    low: float
    high: float
    columns: tuple[str, ...]
    is_covered: bool


class SavedEstimate(Struct):
    """One possible value of an effect. `weight` is a fraction such as "1/3"."""

    value: float
    error: float
    low: float
    high: float
    weight: str
    adjustment: tuple[str, ...] | None
    optimal: bool
    row_count: int = field(name="rows")
    method: str | None = None
    through: tuple[str, ...] = ()
    overlap: SavedOverlap | None = None
    robustness: SavedRobustness | None = None
    uncleaned: SavedUncleanedEstimate | None = None
    unsupported_fraction: float = 0.0


class SavedStableEffect(Struct):
    """An effect over the classes of all stability replicates."""

    mean: float
    low: float
    high: float
    zero_share: float


class SavedEffect(Struct, kw_only=True):
    """An effect. The fields from `identified` to `interval` are derived, and ignored on reading."""

    cause: str
    outcome: str
    meaning: str
    identified: bool
    experiment: tuple[str, ...] = ()
    mean: float
    bounds: tuple[float, float]
    interval: tuple[float, float]
    confidence: float
    estimates: tuple[SavedEstimate, ...] = field(name="possibilities")
    stable: SavedStableEffect | None = None
    notes: tuple[str, ...] = ()
    basis: Literal["graph", "fit", "randomised"] = "graph"
    ratio: bool = False
    undecided: tuple[str, ...] = ()
    subgroups: dict[str, SavedEffect] = {}
    modification_p_value: float | None = None
    assumptions: str | None = None


class SavedDoseResponse(Struct):
    """A dose-response curve."""

    cause: str
    outcome: str
    meaning: str
    doses: tuple[float, ...]
    values: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    supported: tuple[bool, ...]
    identified: bool
    confidence: float
    adjustment: tuple[str, ...] | None
    undecided: tuple[str, ...]
    notes: tuple[str, ...]


class SavedSurvivalCurves(Struct):
    """Adjusted survival curves."""

    cause: str
    outcome: str
    event: str
    levels: tuple[str, ...]
    times: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]
    low: tuple[tuple[float, ...], ...]
    high: tuple[tuple[float, ...], ...]
    identified: bool
    confidence: float
    adjustment: tuple[str, ...] | None
    notes: tuple[str, ...]


class SavedReplicateClass(Struct):
    """A class that `count` replicates gave. The edges are indices into `SavedStability.edges`.

    Without `class_edges`, a best class is `edges` with the `unearned` ones directed.
    """

    count: int
    size: str | None
    edges: list[int]
    unearned: tuple[NodePair, ...] = ()
    class_edges: list[int] | None = None


class SavedStability(Struct):
    """The classes of all stability replicates, and the union of their edges."""

    seed: int
    scheme: str
    notes: tuple[str, ...]
    edges: list[TypedEdge]
    classes: list[SavedReplicateClass]


class SavedState(Struct):
    """The value of the key `saved`."""

    version: int
    written_by: str
    options: SavedOptions = field(name="settings")
    data: SavedDataSummary
    fingerprint: str
    timed_out: bool
    fit: SavedFit
    checks: list[SavedCheck]
    effects: list[SavedEffect]
    stability: SavedStability | None
    moments: SavedMoments | None
    dose_responses: list[SavedDoseResponse] = []
    survival_curves: list[SavedSurvivalCurves] = []


class SavedEdge(Struct):
    """An edge of the result's graph."""

    source: str = field(name="from")
    target: str = field(name="to")
    edge_type: str = field(name="type")


class SavedResult(Struct):
    """The keys of a result file that loading reads."""

    nodes: tuple[str, ...]
    edges: list[SavedEdge]
    saved: SavedState
