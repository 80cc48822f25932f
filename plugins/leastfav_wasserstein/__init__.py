"""Estimation that is robust to every distribution within a Wasserstein distance of the nominal."""

import leastfav as lf
from leastfav_wasserstein.ball import WassersteinBall
from leastfav_wasserstein.demo import saddle_demo
from leastfav_wasserstein.gaussian import Gaussian
from leastfav_wasserstein.minimax import WassersteinEstimate, WassersteinMinimax
from leastfav_wasserstein.saddle import Verdict
from leastfav_wasserstein.solution import WassersteinSolution
from leastfav_wasserstein.worst_case import LeastFavorable, WorstCase

__all__ = [
    "Gaussian",
    "LeastFavorable",
    "Verdict",
    "WassersteinBall",
    "WassersteinEstimate",
    "WassersteinMinimax",
    "WassersteinSolution",
    "WorstCase",
]


@lf.hookimpl
def leastfav_register(registry: lf.Registrar) -> None:
    registry.add("wasserstein_ball", WassersteinBall)
    registry.add("wasserstein_minimax", WassersteinMinimax)
    registry.add_demo("saddle", saddle_demo)
