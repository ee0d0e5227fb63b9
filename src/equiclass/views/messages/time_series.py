"""The wording of the messages in `designs.time_series.messages`."""

from equiclass.designs.time_series import messages
from equiclass.errors import format_list
from equiclass.views.messages.registry import format_message, register_constant_texts

_SECONDS_PER_UNIT = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60}

register_constant_texts(
    {
        messages.Trend: "a trend",
        messages.WorkingHours: "working hours",
        messages.TimeEffects: "a fixed effect for each time",
        messages.NoUnitTrends: (
            "Units have no trends of their own. With so few waves, such trends can't reliably be "
            "separated from lagged effects."
        ),
        messages.FirstWaveAdjustment: (
            "The first wave accounts for any stable differences between units."
        ),
    }
)


@format_message.register
def _format_time_step(message: messages.TimeStep) -> str:
    length = message.length
    unit: str | None = message.unit
    if unit is None:
        return f"{length:g}"
    if unit == "second":
        unit = next((name for name, size in _SECONDS_PER_UNIT.items() if length % size == 0), unit)
        length /= _SECONDS_PER_UNIT.get(unit, 1)
    elif unit == "month" and length % 12 == 0:
        length, unit = length / 12, "year"
    elif unit == "month" and length == 3:
        length, unit = 1, "quarter"
    return f"1 {unit}" if length == 1 else f"{length:g} {unit}s"


@format_message.register
def _format_resampling_blocks(message: messages.ResamplingBlocks) -> str:
    return f"{message.block_count} {'units' if message.are_units else 'stretches of time'}"


@format_message.register
def _format_season(message: messages.Season) -> str:
    return f"the seasons of the {message.period}"


@format_message.register
def _format_cycle(message: messages.Cycle) -> str:
    return f"a cycle of {message.period:.4g} steps"


@format_message.register
def _format_stationary_mechanisms(message: messages.StationaryMechanisms) -> str:
    subject = "units and steps" if message.is_panel else "steps"
    return (
        f"All {subject} have the same mechanisms, and no cause acts at a lag over "
        f"{message.max_lag}."
    )


@format_message.register
def _format_selected_lag(message: messages.SelectedLag) -> str:
    return (
        f"Lags up to {message.max_lag} are used, since the data show no longer one among the "
        f"{message.max_candidate_lag} tried. `lags=` overrides this."
    )


@format_message.register
def _format_removed_terms(message: messages.RemovedTerms) -> str:
    terms = ["each unit's mean"] if message.has_unit_effects else []
    terms += [f"{term} (seen in {format_list(names, 5)})" for term, names in message.terms]
    return f"Removed from the series: {'; '.join(terms)}."


@format_message.register
def _format_dependent_rows(message: messages.DependentRows) -> str:
    return (
        f"Rows depend on each other in {format_list(message.names)}, as in a series or in batches. "
        f"Between such columns the {message.row_count:,} rows have an effective sample size of "
        f"about {message.effective_sample_size:,.0f}, and earn no arrow. To model the dependence, "
        "name the column of times with `time=`, or of batches with `group=`."
    )


@format_message.register
def _format_deterministic_series(message: messages.DeterministicSeries) -> str:
    determinants = "the unit, the time" if message.has_unit_effects else "the time"
    return f"determined by {determinants} and its own past"


@format_message.register
def _format_unadjustable_categories(message: messages.UnadjustableCategories) -> str:
    term = "a unit's mean" if message.has_unit_effects else "a trend or season"
    return f"unordered categories, from which {term} can't be removed"


@format_message.register
def _format_level_shifts(message: messages.LevelShifts) -> str:
    subject = "level shifts" if len(message.labels) > 1 else "a level shift"
    return f"{subject} at {format_list(message.labels, 6)}" if message.labels else subject


@format_message.register
def _format_by_unit(message: messages.ByUnit) -> str:
    return f"{message.term}, separately for each unit"


@format_message.register
def _format_time_order(message: messages.TimeOrder) -> str:
    return f"The times run from {message.first!r} to {message.last!r}."


@format_message.register
def _format_repeated_hour(message: messages.RepeatedHour) -> str:
    return (
        f"The time {message.label} occurs twice, as it does when daylight-saving time ends. The "
        "rows of each repeated hour are not used. Timestamps with a UTC offset avoid that."
    )


@format_message.register
def _format_incomplete_windows(message: messages.IncompleteWindows) -> str:
    return (
        f"A panel needs rows that are complete at every lag. Missing values in "
        f"{format_list(message.names)} leave {message.usable_count:,} of {message.window_count:,}."
    )


@format_message.register
def _format_rare_changes(message: messages.RareChanges) -> str:
    return (
        f"The values of {format_list(message.names)} rarely change. Their effects can't be "
        "separated from those of anything else that changed at the same times."
    )


@format_message.register
def _format_term_limit(message: messages.TermLimit) -> str:
    return (
        f"The search for trends, seasons and level shifts stopped at {message.term_count} terms. "
        "Any that remain can appear as links. Analyse a shorter period to check."
    )


@format_message.register
def _format_calendar_column(message: messages.CalendarColumn) -> str:
    return f"a function of the time (its {message.field})"


@format_message.register
def _format_shifted_copy(message: messages.ShiftedCopy) -> str:
    steps = "1 step" if abs(message.lag) == 1 else f"{abs(message.lag)} steps"
    return f"a copy of {message.original} from {steps} {'earlier' if message.lag > 0 else 'later'}"


@format_message.register
def _format_sparse_series(message: messages.SparseSeries) -> str:
    return (
        f"too sparse for lags, being observed in only {message.observed_count:,} of the "
        f"{message.pair_count:,} pairs of consecutive steps"
    )
