import numba
import pytest

from pwaopt.numerics.compilation import helper, inner, strict_helper


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
@pytest.mark.parametrize("decorator", [helper, inner, strict_helper])
def test_constant_arguments_compile_a_function_once(decorator):
    @decorator
    def shifted(value, step, up):
        return value + step if up else value - step

    @numba.njit
    def caller(value):
        return shifted(value, 1, True), shifted(value, 2, up=False), shifted(0, value, value > 0)

    assert caller(5) == (6, 3, 5)
    assert len(shifted.signatures) == 1
