"""Studies with known mechanism changes in the chain A -> B -> C -> D, beside E -> F and G."""

from typing import NamedTuple

import numpy as np


class Scenario(NamedTuple):
    """A study of `unit_count` units, each with `step_count` rows."""

    unit_count: int = 1
    step_count: int = 1000
    autocorrelation: float = 0.0
    is_assigned_by_unit: bool = False
    has_season: bool = False
    has_volatility: bool = False


CHANGE_SCENARIOS = {
    "independent": Scenario(),
    "crossed_groups": Scenario(60, 20),
    "nested_groups": Scenario(80, 15, is_assigned_by_unit=True),
    "series": Scenario(autocorrelation=0.5),
    "persistent_series": Scenario(autocorrelation=0.9),
    "seasonal_series": Scenario(autocorrelation=0.5, has_season=True),
    "volatile_series": Scenario(step_count=2000, autocorrelation=0.5, has_volatility=True),
    "panel": Scenario(100, 20, autocorrelation=0.5),
}


class ChangeCase(NamedTuple):
    """The data, the options of `discover`, and the changes by (variable, kind, parent)."""

    data: dict
    options: dict
    changes: dict

    def covers_true_value(self, change):
        """Return whether the interval of the `MechanismChange` contains its true value."""
        key = change.variable, change.kind, change.parent
        expected = self.changes.get(key, 1.0 if change.kind == "noise" else 0.0)
        if key == ("B", "level", None):  # the change of slope acts on the observed mean of A
            mean = self.data["A"][self.data["period"] == "after"].mean()
            expected = self.changes["B", "slope", "A"] * mean
        return change.low <= expected <= change.high


def simulate_changes(name, seed):
    """Return a study in which C shifts by 1.5, B's slope rises by 0.5, and F's noise doubles."""
    scenario, rng = CHANGE_SCENARIOS[name], np.random.default_rng(seed)
    unit_count, step_count, autocorrelation = scenario[:3]
    intercepts = 0.7 * rng.normal(size=(7, unit_count)) * (unit_count > 1)
    values, log_volatility, steps, periods = np.zeros((7, unit_count)), np.zeros((7, 1)), [], []
    for step in range(-60, step_count):
        is_after = np.full(unit_count, step >= 0.6 * step_count)
        if scenario.is_assigned_by_unit:
            is_after = np.arange(unit_count) >= 0.6 * unit_count
        if scenario.has_volatility:
            log_volatility = 0.8 * log_volatility + 0.2 * rng.normal(size=(7, 1))
        noise = rng.normal(size=values.shape) * np.exp(log_volatility)
        noise[5] *= 1 + is_after
        values = autocorrelation * values + intercepts + noise
        if scenario.has_season:
            values[[2, 4]] += np.sin(2 * np.pi * step / 7) + 2 * step / step_count
        values[1] += (0.5 + 0.5 * is_after) * values[0]
        values[2] += 0.5 * values[1] + 1.5 * is_after
        values[3] += 0.5 * values[2]
        values[5] += 0.8 * values[4]
        steps.append(values)
        periods.append(is_after)
    data = dict(zip("ABCDEFG", np.array(steps[60:]).transpose(1, 2, 0).reshape(7, -1)))
    is_after = np.array(periods[60:]).T.ravel()
    data["period"], options = np.where(is_after, "after", "before"), {"experiment": "period"}
    if unit_count > 1:
        data["unit"], options["group"] = np.arange(unit_count).repeat(step_count), "unit"
    if autocorrelation:
        data["step"], options["time"] = np.tile(np.arange(step_count), unit_count), "step"
    changes = {("C", "level", None): 1.5, ("B", "slope", "A"): 0.5, ("F", "noise", None): 2.0}
    return ChangeCase(data, options, changes)
