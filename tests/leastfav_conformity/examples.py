"""The models of the bundled data."""

import leastfav as lf
from leastfav_conformity import example_data
from leastfav_models import AdditiveMultiplicative, StateSpace

KALMAN = StateSpace(
    transition=lambda a: a,
    process_cov=lambda b: b**2,
    observation=1.0,
    noise_cov=0.25,
    initial_cov=0.5,
)
KALMAN_BOX, KALMAN_Y = lf.Box(a=(-0.1, 0.1), b=(0.1, 1.0)), example_data("kalman")

PRODUCT = AdditiveMultiplicative(noise_std=0.1)
PRODUCT_BOX, PRODUCT_Y = lf.Box(a=(2, 3)), example_data("multiplicative")

NILE = StateSpace(transition=1.0, process_std="level", noise_std="noise")
NILE_BOX, NILE_Y = lf.Box(level=(0, 150), noise=(40, 250)), example_data("nile")
