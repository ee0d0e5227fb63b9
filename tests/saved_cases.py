"""The tables and options that produced the sample files in `storage/saved`.

They depend only on NumPy, so that every release generates the same rows. The keys of `CASES` are
part of the file names.
"""

import numpy as np


def _draw_noise(column_count, row_count):
    return np.random.default_rng(0).normal(size=(column_count, row_count))


def build_chordless_cycle_case():
    """Return data from a Markov field on a chordless cycle, which no DAG represents exactly."""
    a, b, c, d = _draw_noise(4, 3000)
    precision = np.eye(4) - 0.4 * (np.eye(4)[[1, 2, 3, 0]] + np.eye(4)[[3, 0, 1, 2]])
    columns = np.linalg.cholesky(np.linalg.inv(precision)) @ [a, b, c, d]
    return dict(zip("ABCD", columns.round(3))), {"method": "pc"}


def build_hidden_cause_case():
    a, b, c, d, hidden = _draw_noise(5, 2000)
    return {"A": a, "B": a + hidden + b, "C": d + hidden + c, "D": d}, {"method": "fci"}


def build_incomplete_groups_case():
    label, (x, y, z) = np.arange(60).repeat(15), _draw_noise(3, 900)
    x += 1.5 * z[label]
    y += 0.8 * x + 1.5 * z[100 + label]
    z += y
    z[::17] = np.nan
    return {"X": x, "Y": y, "Z": z, "site": label}, {"group": "site"}


def build_experiments_case():
    (a, b, c), arm = _draw_noise(3, 900), np.repeat(["control", "push"], 450)
    b += a + 2 * (arm == "push")
    options = {"experiment": "arm", "targets": {"control": [], "push": ["B"]}}
    return {"A": a, "B": b, "C": b + c, "arm": arm}, options


def build_ordinal_case():
    a, b, c = _draw_noise(3, 800)
    latent = {"A": a, "B": (a + b) / 1.4, "C": (a + b + c) / 1.7}
    data = {
        name: np.digitize(values, [-1.2, -0.4, 0.4, 1.2]) + 1 for name, values in latent.items()
    }
    return data, {"knowledge": {"tiers": [["A"], ["B", "C"]]}}


def build_series_case():
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    for step in range(1, 300):
        a[step] += 0.6 * a[step - 1]
        b[step] += 0.4 * b[step - 1] + 0.5 * a[step - 1]
    return {"step": np.arange(300), "A": a, "B": b}, {"time": "step"}


def build_excluded_columns_case():
    a, b = np.random.default_rng(0).normal(size=(2, 200))
    data = {"id": np.arange(200), "A": a, "B": a + b, "twice": 2 * a, "flat": np.ones(200)}
    return data | {"remark": [f"remark number {row} in words" for row in range(200)]}, {}


CASES = {
    "series": build_series_case,
    "excluded_columns": build_excluded_columns_case,
    "ring": build_chordless_cycle_case,
    "hidden_cause": build_hidden_cause_case,
    "groups_with_gaps": build_incomplete_groups_case,
    "experiments": build_experiments_case,
    "scales": build_ordinal_case,
}
