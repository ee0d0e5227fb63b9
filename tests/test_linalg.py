import numpy as np
import pytest

from equiclass.linalg import compute_pseudoinverse


@pytest.mark.parametrize("shape", [(4, 6), (4, 2), (3, 4, 2), (0, 2)])
def test_pseudoinverse_equals_numpy_for_singular_and_stacked_matrices(shape):
    factors = np.random.default_rng(0).normal(size=shape)
    gram = factors @ factors.mT
    np.testing.assert_allclose(compute_pseudoinverse(gram, 1e-10), np.linalg.pinv(gram, 1e-10))
