"""The table of docs/pooling.md: coverage and length of Pooling's intervals, in simulation.

An argument scales the number of tables. The full run takes about three minutes.
"""

import sys

import numpy as np

import leastfav as lf
from leastfav_shrinkage import Pooling

rng = np.random.default_rng(0)
effort = float(sys.argv[1]) if len(sys.argv) > 1 else 1


def apart(share, size):
    """A share of the units off a common value."""
    return (rng.random(size) < share) / np.sqrt(share * (1 - share))


def signs(size):
    return rng.choice([-1, 1], size)


def unit(values):
    return values / np.sqrt(np.mean(values**2))


LAWS = {  # each of variance 1, given the standard errors
    "normal": lambda se: rng.standard_normal(len(se)),
    "lognormal": lambda se: rng.lognormal(size=len(se)) / np.sqrt(np.e * (np.e - 1)),
    "10% apart": lambda se: apart(0.1, len(se)),
    "25% apart": lambda se: apart(0.25, len(se)),
    "1% apart": lambda se: apart(0.01, len(se)),
    "two points": lambda se: signs(len(se)),
    "three points": lambda se: signs(len(se)) * apart(0.1, len(se)) * np.sqrt(0.9),
    "t(3)": lambda se: rng.standard_t(3, len(se)) / np.sqrt(3),
    "size as se": lambda se: rng.standard_normal(len(se)) * unit(se),
    "size as 1/se": lambda se: rng.standard_normal(len(se)) * unit(1 / se),
    "linear in se": lambda se: unit(se - se.mean()),
}


def simulate(law, units, tau2):
    """The coverage, its standard error, and the length and squared error over the raw ones."""
    rows = []
    for _ in range(max(2, int(effort * 6000 / units**0.5))):
        se = 20 ** rng.uniform(-0.25, 0.25, units)
        theta = tau2**0.5 * LAWS[law](se)
        result = Pooling(se).estimate(rng.normal(theta, se))
        covered = (result.lower <= theta) & (theta <= result.upper)
        length = (result.upper - result.lower).sum() / (2 * 1.96 * se.sum())
        rows.append([covered.mean(), length, np.sum((result.value - theta) ** 2) / (se @ se)])
    coverage, length, error = np.mean(rows, axis=0)
    return coverage, np.std(rows, axis=0)[0] / len(rows) ** 0.5, length, error


table = []
for units in (8, 20, 100, 1000):
    for tau2 in (0, 0.1, 0.5, 2):
        found = {law: simulate(law, units, tau2) for law in (LAWS if tau2 else ["normal"])}
        worst = min(found, key=found.get)
        coverage, _, length, error = found["normal"]
        lowest = f"{found[worst][0]:.1%} +/- {found[worst][1]:.1%}, {worst}"
        table.append([units, tau2, f"{coverage:.1%}", lowest, f"{length:.2f}", f"{error:.2f}"])
print(lf.format_table(table, ["units", "tau^2", "normal", "lowest", "length", "squared error"]))
