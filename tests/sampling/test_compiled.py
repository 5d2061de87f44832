import ctypes
import math

import pytest
from scipy import LowLevelCallable

from statrs_py.distributions import Uniform
from statrs_py.montecarlo import integrate
from statrs_py.sampling import InverseTransformSampler, RejectionSampler, importance_sample

compiled = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
UNIT = Uniform(0, 1)
USES = {
    "inversion": lambda f, **how: InverseTransformSampler(f, domain=(0, 1), **how).ppf(0.5),
    "rejection": lambda f, **how: RejectionSampler(f, UNIT, **how).sample(99, rng=0).mean(),
    "importance": lambda f, **how: importance_sample(f, UNIT, 99, rng=0, **how).estimate().mean,
    "integral": lambda f, **how: integrate(f, (0, 1), 99, rng=0, **how).mean,
}
each_use = pytest.mark.parametrize("use", USES.values(), ids=USES)


def planck(x):
    """It divides by 0 below 1e-16."""
    return x**3 / (math.exp(x) - 1)


@each_use
def test_a_compiled_density_matches_a_scalar_one(use):
    assert use(LowLevelCallable(compiled(planck))) == use(planck, vectorized=False)


@each_use
@pytest.mark.parametrize("error", [KeyError, ZeroDivisionError])
def test_its_exception_reaches_the_caller(use, error):
    def failing(x):
        if 0.4 < x < 0.5:
            raise error
        return x

    with pytest.raises(error):
        use(compiled(failing))
