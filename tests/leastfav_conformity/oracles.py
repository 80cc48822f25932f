"""Oracles in exact rational arithmetic, and problems given as bare tables."""

from decimal import Context, Decimal
from fractions import Fraction

import attrs
import numpy as np

import leastfav as lf
from leastfav_conformity import ConformityMinimax

WIDE = Context(prec=50, Emin=-(10**9), Emax=10**9)


def exp(x):
    return Fraction(0) if x == -np.inf else Fraction(WIDE.exp(Decimal(float(x))))


def simplex(objective, equality, rows):
    """max objective·u over u ≥ 0, equality·u = 1, rows u ≤ 0; None if there is no such u.

    Since objective ≥ 0 and the rows form a cone, equality·u ≤ 1 can stand in, and u = 0 starts.
    """
    count, table = len(objective), [[*row, 0] for row in rows] + [[*equality, 1]]
    table.append([-(c + e) for c, e in zip(objective, equality, strict=True)] + [0])
    table = [[Fraction(entry) for entry in row] for row in table]
    outside, inside = list(range(count)), list(range(count, count + len(table) - 1))
    while improving := [j for j in range(count) if table[-1][j] < 0]:
        j = min(improving, key=outside.__getitem__)
        blocking = [i for i in range(len(inside)) if table[i][j] > 0]
        i = min(blocking, key=lambda i: (table[i][-1] / table[i][j], inside[i]))
        pivot, table[i][j] = table[i][j], Fraction(1)
        table[i] = [entry / pivot for entry in table[i]]
        for k, row in enumerate(table):
            if k != i and (factor := row[j]):
                row[j] = 0
                table[k] = [a - factor * b for a, b in zip(row, table[i], strict=True)]
        outside[j], inside[i] = inside[i], outside[j]
    return table[-1][-1] - 1 if table[-1][-1] else None


@attrs.frozen(eq=False)
class Table(lf.ParametricModel):
    """A model whose only parameter is the number of a row in its tables."""

    log_likelihoods: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    parameters = ("j",)

    def log_likelihood(self, y, nodes):
        return self.log_likelihoods[nodes[:, 0].astype(int)]

    def state_moments(self, y, nodes, times=None):
        j = nodes[:, 0].astype(int)
        spread = np.zeros_like(self.means[j])
        spread[:, 0] = self.variances[j]
        return lf.Moments(self.means[j][:, None], spread[:, None])


@attrs.frozen(eq=False)
class Given(lf.ConformityIndex):
    build: object

    def constraint(self, model, y, nodes):
        return self.build(nodes[:, 0].astype(int))


@attrs.frozen(eq=False)
class Case:
    """Priors f with rows f ≤ 0 and evidence at least exp(log_level)."""

    model: Table
    rows: np.ndarray
    log_level: float = -np.inf

    def solve(self, order=None, **options):
        model = self.model
        indices = [Given(lambda j: lf.Evidence(model.log_likelihoods[j], self.log_level))]
        if len(self.rows):
            indices.append(Given(lambda j: lf.Rows(self.rows[:, j], at_most=0)))
        nodes = lf.FiniteSet(j=np.arange(len(model.means)) if order is None else order)
        return ConformityMinimax(model, nodes, indices, target="state", **options).estimate([0.0])

    def exact_rows(self):
        top = self.model.log_likelihoods.max()
        likelihoods = [exp(x) / exp(top) for x in self.model.log_likelihoods]
        level = exp(self.log_level) / exp(top)
        rows = [[Fraction(x) for x in row] for row in self.rows]
        return likelihoods, [*rows, [level - likelihood for likelihood in likelihoods]]

    def losses(self, estimate):
        return [
            sum((Fraction(m) - Fraction(e)) ** 2 for m, e in zip(mean, estimate, strict=True))
            + Fraction(variance)
            for mean, variance in zip(self.model.means, self.model.variances, strict=True)
        ]

    def worst_loss(self, estimate):
        """The exact supremum, over conforming priors, of the estimate's conditional loss."""
        likelihoods, rows = self.exact_rows()
        weighted = [a * b for a, b in zip(likelihoods, self.losses(estimate), strict=True)]
        return simplex(weighted, likelihoods, rows)

    def judge(self, prior):
        """A returned prior's worst relative excess over a row, and its exact Bayes risk."""
        likelihoods, rows = self.exact_rows()
        atoms, weights = prior.nodes[:, 0].astype(int), [exp(x) for x in prior.log_prior]
        terms = [[row[j] * w for j, w in zip(atoms, weights, strict=True)] for row in rows]
        excess = max(sum(t) / (sum(map(abs, t)) or 1) for t in terms)
        joint = np.array([likelihoods[j] * w for j, w in zip(atoms, weights, strict=True)])
        posterior = joint / joint.sum()
        mean = posterior @ np.vectorize(Fraction, otypes=[object])(self.model.means[atoms])
        return excess, posterior @ np.array(self.losses(mean))[atoms]


def random_case(seed, most_nodes=9, most_rows=4):
    """Likelihoods from flat to e^3000 apart, with ties, zeros, and degenerate points and rows."""
    rng = np.random.default_rng(seed)
    count, dim = rng.integers(1, most_nodes + 1), rng.integers(1, 4)
    logs = -rng.random(count) * rng.choice([0.01, 3, 30, 300, 3000]) + rng.choice([0, -5000])
    if rng.random() < 0.2:
        logs = rng.choice(logs, count)
    if rng.random() < 0.2:
        logs[1:][rng.random(count - 1) < 0.3] = -np.inf
    means = rng.normal(size=(count, dim))
    match rng.integers(5):
        case 0:
            means = means.round()
        case 1:
            means = means[:, :1] * rng.normal(size=dim)
        case 2:
            means /= np.linalg.norm(means, axis=1, keepdims=True)
    variances = rng.random(count) * rng.choice([0, 0, 1])
    rows = rng.normal(size=(rng.integers(most_rows + 1), count))
    rows -= (rows @ rng.dirichlet(np.full(count, 0.5)))[:, None] + rng.choice([1e-3, 0.1, 0.5])
    finite = logs[logs > -np.inf]
    level = rng.choice(
        [
            -np.inf,
            -np.inf,
            finite.max() + np.log(rng.random()),
            rng.uniform(finite.min(), finite.max()),
        ]
    )
    return Case(Table(logs, means, variances), rows, level)
