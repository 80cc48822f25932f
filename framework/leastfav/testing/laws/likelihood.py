"""Is the likelihood the density of what the model simulates?

A coin picks one of two nodes, and a sample is drawn there. If the likelihood is right, its ratio
gives the exact odds of the coin, given the sample. That holds for discrete and dependent data, and
whatever factors free of parameters the likelihood leaves out.
"""

from typing import Any, NamedTuple

import numpy as np

from leastfav.checks import Array, Mask
from leastfav.core.linear import HasLinearSystem
from leastfav.studies.refutation import is_convincing, mean_exceeds
from leastfav.testing.experiment import Experiment
from leastfav.testing.laws import statistics
from leastfav.testing.outcomes import Skip, Violation

_NORMALISER = "Look for a missing term that depends on the parameters, such as -n log(scale)"


class Contest(NamedTuple):
    """Samples drawn at one of two nodes."""

    nodes: Array
    from_second: Mask
    log_odds: Array
    """The log-likelihood at the second node, less that at the first."""
    features: Array


def hold_contests(exam: Any) -> list[Contest]:
    experiment, rng = exam.experiment, exam.rng("contests")
    count = max(6, 2 * len(experiment.order))
    pairs = [_rivals(experiment, axis, rng) for axis in range(count)]
    fair = [pair for pair in pairs if _has_proper_ratio(experiment, pair)]
    if not fair:
        raise Skip("a diffuse start leaves the likelihood ratio undefined between these nodes")
    return [_contest(experiment, pair, exam.count(18_000 // count), rng) for pair in fair]


def _rivals(experiment: Experiment, axis: int, rng: np.random.Generator) -> Array:
    """Two nodes that a sample can only just tell apart, where a fault shows most."""
    node, others = experiment.neighbors(axis, rng)
    samples = [experiment.draw(node, rng) for _ in range(9)]
    if not len(others):
        raise Skip("the set has a single member")
    logs = np.array([experiment.log_likelihood(y, np.vstack([node, others])) for y in samples])
    gaps = np.median(np.abs(logs[:, 1:] - logs[:, :1]), axis=0)
    rival = others[np.nan_to_num(np.abs(np.log(gaps / 2)), nan=np.inf).argmin()]
    return np.array(sorted([node.tolist(), rival.tolist()]))


def _is_diffuse(experiment: Experiment, node: Array) -> bool:
    model = experiment.model
    return isinstance(model, HasLinearSystem) and bool(model.linear_system(node).diffuse_cov.any())


def _has_proper_ratio(experiment: Experiment, pair: Array) -> bool:
    """A diffuse likelihood is the density of contrasts, which must be the same at both nodes."""
    if not _is_diffuse(experiment, pair[0]):
        return True
    one, other = map(experiment.model.linear_system, pair)
    return np.array_equal(one.transition, other.transition) and np.array_equal(
        one.observation, other.observation
    )


def _contest(experiment: Experiment, pair: Array, size: int, rng: np.random.Generator) -> Contest:
    from_second = rng.random(size) < 0.5
    log_odds, heads = np.empty(size), np.full((size, 200), np.nan)
    for draw, side in enumerate(from_second.astype(int)):
        y = experiment.draw(pair[side], rng)
        logs = experiment.log_likelihood(y, pair)
        if not np.isfinite(logs[side]) or np.isnan(logs[1 - side]):
            at = side if not np.isfinite(logs[side]) else 1 - side
            raise Violation(
                f"The model simulated y, but its log-likelihood at this node is {logs[at]}.",
                y=y,
                simulated_at=experiment.named(pair[side]),
                node=experiment.named(pair[at]),
            )
        log_odds[draw] = logs[1] - logs[0]
        head = y[~np.isnan(y)][:200]
        heads[draw, : len(head)] = head
    # What a diffuse likelihood leaves out of a sample may well tell the nodes apart.
    features = _features(heads) * (not _is_diffuse(experiment, pair[0]))
    return Contest(pair, from_second, log_odds, features)


def _features(samples: Array) -> Array:
    """Summaries that tell nothing more about the node, once the right likelihood is known."""
    common = samples[:, ~np.isnan(samples).any(axis=0)]
    if not common.size:
        return np.zeros((7, len(samples)))
    low, middle, high = np.quantile(common, [0, 0.5, 1], axis=1)
    centered = common - middle[:, None]
    spreads = np.abs(centered).mean(axis=1), centered.std(axis=1)
    serial = np.sign(centered[:, 1:] * centered[:, :-1]).sum(axis=1)
    features = np.nan_to_num([low, middle, high, common.mean(axis=1), *spreads, serial])
    lower, center, upper = np.quantile(features, [0.01, 0.5, 0.99], axis=1, keepdims=True)
    return np.asarray((features.clip(lower, upper) - center) / np.maximum(upper - lower, 1e-300))


def likelihood_matches_simulator(exam: Any) -> None:
    contests, rng, bets = exam.contests, exam.rng("rematches"), np.zeros(())
    for _ in range(statistics.ROUNDS):
        bets = bets + np.array(
            [statistics.bet_against_odds(c.log_odds, c.from_second, c.features) for c in contests]
        )
        # Faults too faint for one pair of nodes add up over all of them.
        stakes = [*bets, bets.sum(axis=0)]
        if any(map(is_convincing, stakes)):
            worst = int(bets.max(axis=(1, 2)).argmax())
            raise _mismatch(exam.experiment, contests[worst], bets[worst])
        if not any(is_convincing(stake, false_alarm=0.02) for stake in stakes):
            return
        contests = [_contest(exam.experiment, c.nodes, len(c.log_odds), rng) for c in contests]


def _mismatch(experiment: Experiment, contest: Contest, bet: Array) -> Violation:
    """The fault in words, going by the bet that won most."""
    seen, chances = contest.from_second, 1 / (1 + np.exp(-contest.log_odds))
    match int(bet.max(axis=0).argmax()):
        case 0:
            fault = (
                f"{seen.sum()} came from the second, but the likelihood attributes "
                f"{chances.sum():.0f} to it. {_NORMALISER}, or for a shift"
            )
        case 1:
            fault = (
                f"the likelier node was the true one {((chances > 0.5) == seen).sum()} times, but "
                f"the likelihood expects {np.maximum(chances, 1 - chances).sum():.0f}. Look for a "
                "wrong scale, or a variance in place of a deviation"
            )
        case _:
            fault = (
                "plain summaries, such as the median or the range, tell where each came from "
                "better than the likelihood does. Look for a wrong shape of the noise"
            )
    first, second = map(experiment.named, contest.nodes)
    message = f"Of {len(seen)} samples simulated at one of two nodes, {fault}."
    return Violation(message, first=first, second=second)


def likelihood_is_normalised(exam: Any) -> None:
    """Over samples from one node, the likelihood ratio of another averages at most 1."""
    if not exam.experiment.simulates:
        _refute_dominance(exam)
        return
    for contest in exam.contests:
        for side, sign in enumerate((1, -1)):
            ratios = np.exp(sign * contest.log_odds[contest.from_second == side])
            if mean_exceeds(ratios, 1 + exam.tolerance, floor=0):
                raise Violation(
                    f"Over {len(ratios)} samples simulated at the truth, the likelihood ratio of "
                    f"the rival averages {ratios.mean():.4g}, where densities allow at most 1. "
                    f"{_NORMALISER}, or for a simulator that draws from another law.",
                    truth=exam.experiment.named(contest.nodes[side]),
                    rival=exam.experiment.named(contest.nodes[1 - side]),
                )


def _refute_dominance(exam: Any) -> None:
    """Without a simulator: of two densities, neither lies below the other everywhere."""
    experiment, rng = exam.experiment, exam.rng("dominance")
    if not exam.is_additive or (y := experiment.sample(0)).ndim > 1:
        raise Skip("the model has no simulate, and does not take single numbers as observations")
    for axis in range(2 * len(experiment.order)):
        node, others = experiment.neighbors(axis, rng)
        if not len(others):
            raise Skip("the set has a single member")
        pair = np.array([node, others[0]])
        sizes = np.concatenate([np.geomspace(1e-12, 1e12, 97), np.arange(21), np.abs(pair).ravel()])
        points: Any = np.concatenate([sizes, -sizes, y[~np.isnan(y)][:50]])
        for low, high in pair, pair[::-1]:
            if _lies_below(experiment, np.array([low, high]), points):
                raise Violation(
                    "No observation was found that is likelier at the first node than at the "
                    f"second, so the two cannot both integrate to 1. {_NORMALISER}.",
                    first=experiment.named(low),
                    second=experiment.named(high),
                )


def _lies_below(experiment: Experiment, pair: Array, points: Array) -> bool:
    def logs_at(x: float) -> Array:
        try:
            return experiment.log_likelihood(np.array([x]), pair)
        except Exception:  # x is not an observation that the model knows
            return np.full(2, np.nan)

    found: dict[float, Array] = {}
    for _ in range(16):
        found |= {x: logs_at(x) for x in points.tolist() if x not in found}
        xs = np.array(sorted(found))
        first, second = np.array([found[x] for x in xs]).T
        if (first > second).any() or not np.isfinite(first).any():
            return False
        # The first node's best chances are at its own peak, and where it is closest.
        peaks = [np.nan_to_num(v, nan=-np.inf).argmax() for v in (first, first - second)]
        spans = (xs[[max(peak - 1, 0), min(peak + 1, len(xs) - 1)]] for peak in peaks)
        points = np.concatenate([np.linspace(low, high, 12) for low, high in spans])
    return bool((second > first + 1e-6).any())


LAWS = (likelihood_is_normalised, likelihood_matches_simulator)
