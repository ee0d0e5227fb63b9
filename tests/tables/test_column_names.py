import numpy as np

import equiclass as eq


def simulate_pupils(school_effects):
    rng = np.random.default_rng(0)
    school = rng.integers(18, size=900)
    wage = school_effects[school] + rng.normal(size=900)
    return {"school": school, "wage": wage, "rent": wage + rng.normal(size=900)}


def test_quantitative_column_with_group_name_is_variable():
    assert eq.discover(simulate_pupils(np.arange(18) / 6)).graph.adjacent("school", "wage")


def test_arbitrary_codes_with_group_name_are_excluded():
    result = eq.discover(simulate_pupils(np.random.default_rng(1).normal(size=18)))
    assert "school" in result.data.set_aside
