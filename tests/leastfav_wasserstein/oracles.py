"""The paper's own programs and formulas, sharing no code with the plugin."""

import warnings

import cvxpy as cp
import numpy as np


def root(cov):
    values, axes = np.linalg.eigh(cov)
    return axes * np.sqrt(values.clip(min=0)) @ axes.conj().T


def gelbrich(mean, cov, other_mean, other_cov):
    fidelity = np.linalg.svd(root(cov) @ root(other_cov), compute_uv=False).sum()
    squared = np.sum(abs(mean - other_mean) ** 2) + np.trace(cov + other_cov).real - 2 * fidelity
    return max(squared, 0) ** 0.5


def mean_square_error(matrix, gain, offset, signal, noise, target=None):
    error = (np.eye(matrix.shape[1]) if target is None else target) - gain @ matrix
    bias = error @ signal.mean - gain @ noise.mean - offset
    return (
        np.vdot(error, error @ signal.cov) + np.vdot(gain, gain @ noise.cov) + np.vdot(bias, bias)
    ).real


def _moments(case, *, shifted):
    """The joint second moment of (x, w) in the balls, and its constraints; the last two budgets."""
    m, n = case.matrix.shape
    shift = cp.Variable((n + m, n + m), PSD=True) if shifted else np.zeros((n + m, n + m))
    covs, constraints, budgets = [], [], []
    for nominal, radius, part in (
        (case.signal_cov, case.signal_radius, shift[:n, :n]),
        (case.noise_cov, case.noise_radius, shift[n:, n:]),
    ):
        cov, v = (cp.Variable(nominal.shape, PSD=True) for _ in range(2))
        half = root(nominal)
        constraints.append(cp.bmat([[half @ cov @ half, v], [v, np.eye(len(half))]]) >> 0)
        budgets.append(cp.trace(part) + cp.trace(cov + nominal - 2 * v) <= radius**2)
        covs.append(cov)
    moment = cp.bmat([[covs[0], np.zeros((n, m))], [np.zeros((m, n)), covs[1]]]) + shift
    return moment, constraints + budgets


def _maximum(objective, constraints, solver="CLARABEL", **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        return cp.Problem(cp.Maximize(objective), constraints).solve(solver=solver, **options)


def _joint(case, moment, target=None):
    m, n = case.matrix.shape
    target = np.eye(n) if target is None else target
    lift = np.block([[target, np.zeros((len(target), m))], [case.matrix, np.eye(m)]])
    return lift @ moment @ lift.T


def best_affine_62(case, target=None, **options):
    m, n = case.matrix.shape
    n = n if target is None else len(target)
    moment, constraints = _moments(case, shifted=True)
    q = cp.Variable((n, n), symmetric=True)
    corner = cp.bmat([[q, np.zeros((n, m))], [np.zeros((m, n)), np.zeros((m, m))]])
    joint = _joint(case, moment, target)
    return _maximum(cp.trace(q), [*constraints, joint - corner >> 0], **options)


def maximin_35(case):
    """Its value, and the least eigenvalue of I − KK'/γx − AA'/γw from its primal and dual."""
    n = case.matrix.shape[1]
    moment, constraints = _moments(case, shifted=False)
    joint, u = _joint(case, moment), cp.Variable((n, n), symmetric=True)
    schur = cp.bmat([[u, joint[:n, n:]], [joint[n:, :n], joint[n:, n:]]]) >> 0
    value = _maximum(cp.trace(moment[:n, :n]) - cp.trace(u), [*constraints, schur])
    gain = np.linalg.solve(joint.value[n:, n:], joint.value[n:, :n]).T
    error = np.eye(n) - gain @ case.matrix
    signal_price, noise_price = (budget.dual_value for budget in constraints[-2:])
    loads = error @ error.T / signal_price + gain @ gain.T / noise_price
    return value, 1 - np.linalg.eigvalsh(loads)[-1]


def worst_case_122(case, gain, target=None):
    target = np.eye(len(gain)) if target is None else target
    moment, constraints = _moments(case, shifted=True)
    error = np.hstack([gain @ case.matrix - target, gain])
    return _maximum(cp.trace(error.T @ error @ moment), constraints)


def embedded(matrix):
    """A complex matrix as it acts on real parts followed by imaginary parts."""
    return np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])


def as_real(case):
    """A circular complex problem in real coordinates, where any widely linear gain may compete."""
    covs = (embedded(cov + 0j) / 2 for cov in (case.signal_cov, case.noise_cov))
    return type(case)(embedded(case.matrix + 0j), *covs, case.signal_radius, case.noise_radius)
