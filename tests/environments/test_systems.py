import numpy as np
import pytest

from pwaopt import InputError
from pwaopt.environments.systems import benchmark


def step(name, x, u):
    return benchmark(name).system.step(np.array(x, float), np.array([u], float))


def test_rotation_turns_left_on_its_boundary():
    assert step("rotation", [0, 1], 0.5) == pytest.approx([-0.4 * 3**0.5, 0.9])
    assert step("rotation", [-1, 0], 0) == pytest.approx([-0.4, 0.4 * 3**0.5])


def test_pendulum_is_pushed_back_by_the_wall():
    assert step("pendulum", [0.05, 1], 2) == pytest.approx([0.06, 1.025])
    assert step("pendulum", [0.2, 1], 0) == pytest.approx([0.21, 0.92])


@pytest.mark.parametrize(("cart", "push"), [(0.5, 0), (1.3, 20), (-1.3, -40)])
def test_cart_pole_feels_each_wall_in_proportion_to_its_depth(cart, push):
    rates = (step("cart_pole", [cart, 0.1, 0, 0], 1) - [cart, 0.1, 0, 0]) / 0.05
    assert rates == pytest.approx([0, 0, 2, 3 + push])


@pytest.mark.parametrize(
    ("speed", "traction"),
    [(5, 4057), (10, 2945), (15, 2116), (20, 1607), (23, 1607), (30, 1166), (40, 838)],
)
def test_gear_car_uses_the_gear_and_drag_of_its_speed(speed, traction):
    drag = 8.595 * speed if speed <= 22.92 else 37.245 * speed - 656.658
    expected = [speed, speed + (traction - drag - 78.4) / 800]
    assert step("gear_car", [0, speed], 1) == pytest.approx(expected)


def test_unknown_system():
    with pytest.raises(InputError, match="choose from rotation"):
        benchmark("rocket")
