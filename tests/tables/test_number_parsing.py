import math
import random

from equiclass.errors import InputError
from equiclass.tables.number_parsing import parse_numbers
from equiclass.tables.ordinal_scales import infer_scale_order


def test_parse_numbers_raises_only_input_error_on_random_text():
    rng, outcomes = random.Random(0), set()
    fragments = [*"0123456789" * 2, *".,-+()$%: 'e<k*²", "R$ ", " kg", " to ", "pm"]
    for _ in range(3000):
        cells = sorted({"".join(rng.choices(fragments, k=rng.randint(1, 5))) for _ in range(2)})
        assert sorted(infer_scale_order(cells) or cells) == cells
        try:
            numbers = parse_numbers("x", cells, rng.choice([None, ".", ","]))
        except InputError:
            outcomes.add("rejected")
        else:
            outcomes.add("numbers" if numbers else "labels")
            assert not any(map(math.isnan, (numbers or {}).values()))
    assert outcomes >= {"numbers", "labels"}
