"""The exam for models, and those of its laws that need no simulation."""

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from hypothesis import strategies as st

from leastfav import checks
from leastfav.checks import Array
from leastfav.core import abilities
from leastfav.core.evaluation import Evaluation
from leastfav.core.models import Model
from leastfav.inputs.errors import LeastfavError
from leastfav.studies.designs import as_example
from leastfav.testing.exam import SHARED_LAWS, Case, Exam, agree, for_all_cases
from leastfav.testing.experiment import Experiment
from leastfav.testing.laws import enclosure, likelihood, simulation
from leastfav.testing.outcomes import Skip, Violation, show


def _observed(y: Array) -> Array:
    return y[~np.isnan(y)]


def _state_moments(model: Any, y: Array, nodes: Array, times: Any = None) -> Array:
    moments = model.state_moments(y, nodes, times)
    return np.stack([moments.mean, moments.variance], axis=1)


_QUESTIONS: dict[str, Callable[[Any, Array, Array], Any]] = {
    "cdf": lambda model, y, nodes: model.cdf(_observed(y), nodes),
    "mean_and_std": lambda model, y, nodes: np.stack(model.mean_and_std(nodes), axis=1),
    "standard_residuals": lambda model, y, nodes: model.standard_residuals(y, nodes),
    "uniform_residuals": lambda model, y, nodes: model.uniform_residuals(y, nodes),
    "log_probability": lambda model, y, nodes: model.log_probability(y - 0.5, y + 0.5, nodes),
    "state_moments": _state_moments,
}


def _batched_answers(model: Any, y: Array, nodes: Array) -> dict[str, Array]:
    answers = {"log_likelihood": model.log_likelihood(y, nodes)}
    for method, ask in _QUESTIONS.items():
        if hasattr(model, method):
            # An ability may be declined, as the variance of Cauchy noise is.
            with contextlib.suppress(LeastfavError):
                answers[method] = ask(model, y, nodes)
    return {method: checks.as_floats(answer, method) for method, answer in answers.items()}


@for_all_cases
def answers_are_well_formed(exam: "ModelExam", y: Array, nodes: Array) -> None:
    """One answer for each node, and a log-likelihood that is never NaN or +inf."""
    try:
        answers = _batched_answers(exam.subject, y, nodes)
        logs = answers["log_likelihood"]
        Evaluation(exam.subject, y, nodes).checked(logs, "log_likelihood", (), log=True)
    except Exception as error:
        advice = "" if exam.y is not None or exam.experiment.simulates else _MADE_UP_ADVICE
        raise Violation(f"{type(error).__name__}: {error}{advice}") from error
    for method, answer in answers.items():
        if answer.shape[:1] != (len(nodes),):
            raise Violation(f"{method} must have the node as its first axis, not {answer.shape}.")
        possible = answer[logs > -np.inf]
        if np.isnan(possible).any() and method not in ("mean_and_std", "standard_residuals"):
            raise Violation(f"{method} gave {show(answer)}, which holds NaN.")
        if method in ("mean_and_std", "state_moments") and (possible[:, 1] < 0).any():
            raise Violation(
                f"{method} gave a negative variance or deviation: {show(answer[:, 1])}."
            )


_MADE_UP_ADVICE = " (This sample is made up. If it does not suit the model, pass one as y.)"


@for_all_cases
def batch_matches_single(exam: "ModelExam", y: Array, nodes: Array) -> None:
    together = _batched_answers(exam.subject, y.copy(), nodes.copy())
    for row in range(len(nodes)):
        alone = _batched_answers(exam.subject, y.copy(), nodes[[row]])
        possible = alone["log_likelihood"][0] > -np.inf
        for method in (m for m in together if m in alone and (possible or m == "log_likelihood")):
            if not agree(together[method][row], alone[method][0], exam.tolerance):
                raise Violation(
                    f"{method} gives {show(together[method][row, ...])} for node {row} in this "
                    f"batch, but {show(alone[method][0, ...])} for that node alone. Look for a "
                    "sum, a maximum or a broadcast that runs over nodes."
                )


@for_all_cases
def likelihood_does_not_underflow(exam: "ModelExam", y: Array, nodes: Array) -> None:
    """If two copies of a sample have twice its log-likelihood, so must thousands have."""
    if not exam.is_additive:
        raise Skip("the observations are not independent and alike")
    copies = 2 + 3000 // len(y)
    once = exam.experiment.log_likelihood(y, nodes)
    long = exam.experiment.log_likelihood(np.concatenate([y] * copies), nodes)
    if (lost := np.isfinite(once) & ~np.isfinite(long)).any():
        raise Violation(
            f"The log-likelihood of y is {once[lost][0]:.7g}, but that of {copies} copies of y is "
            f"{long[lost][0]}. Add logarithms, and never multiply densities."
        )


@for_all_cases
def cdf_is_a_distribution(exam: "ModelExam", y: Array, nodes: Array) -> None:
    exam.require(abilities.HasCdf)
    x = np.sort(np.concatenate([_observed(y)[:3], [-1e9, 1e9]]))
    values = np.asarray(exam.subject.cdf(x, nodes))
    if values.shape != (len(nodes), len(x)):
        raise Violation(f"cdf must have the shape {len(nodes), len(x)}, not {values.shape}.", x=x)
    if not (np.diff(values, prepend=0, append=1) >= -exam.tolerance).all():
        raise Violation(f"cdf must rise, from 0 or more to 1 or less, but is {show(values)}.", x=x)


@for_all_cases
def cdf_matches_density(exam: "ModelExam", y: Array, nodes: Array) -> None:
    """The probability of a short interval is proportional, across nodes, to the likelihood there.

    Proportional, since a likelihood may leave out factors that are free of parameters.
    """
    exam.require(abilities.HasCdf)
    if not exam.is_additive:
        raise Skip("log_likelihood does not take single observations")
    x, verdicts = _observed(y)[0], []
    # A kink inside the interval can spoil one width, and rounding another, but not all of them.
    for width in exam.typical_gap * np.array([1e-2, 1e-4, 1e-6]):
        ends = np.array([x - width, x])
        masses = np.diff(exam.subject.cdf(ends, nodes))[:, 0]
        if (seen := masses > 1e-9).sum() > 1:
            logs = np.array([exam.experiment.log_likelihood(e[None], nodes[seen]) for e in ends])
            gaps = np.log(masses[seen]) - logs
            gaps -= gaps[:, :1]
            if np.isfinite(gaps[1]).all():
                slack = np.nan_to_num(np.abs(gaps[0] - gaps[1]), posinf=0) + 1e3 * exam.tolerance
                wrong = (np.abs(gaps[1]) > slack + 1e-3).any()
                verdicts.append((wrong, masses[seen], logs[1], nodes[seen]))
    if len(verdicts) < 2:
        raise Skip("no two nodes gave an observation enough probability to compare")
    if all(verdict[0] for verdict in verdicts):
        _, masses, logs, compared = verdicts[-1]
        raise Violation(
            f"At x = {x:.7g}, the densities that cdf implies at these nodes are in the proportion "
            f"{show(masses / masses[0])}, but the likelihoods in {show(np.exp(logs - logs[0]))}.",
            y=np.array([x]),
            nodes=compared,
        )


@for_all_cases
def state_times_select(exam: "ModelExam", y: Array, nodes: Array) -> None:
    exam.require(abilities.HasHiddenState)
    nodes, times = nodes[exam.experiment.log_likelihood(y, nodes) > -np.inf], [len(y) - 1, 0]
    try:
        every = _state_moments(exam.subject, y, nodes)
    except LeastfavError as error:
        raise Skip(str(error)) from error
    chosen = _state_moments(exam.subject, y, nodes, np.array(times))
    if every.shape[2] != len(y) or not agree(chosen, every[:, :, times], exam.tolerance):
        raise Violation(f"state_moments at the times {times} differs from those rows of the whole.")


@attrs.frozen(eq=False, slots=False)
class ModelExam(Exam):
    """The laws of a model, at the parameter values in ``uncertainty``, a set such as a Box.

    ``y`` is a typical sample, which a model that cannot simulate may need.
    """

    laws = (
        answers_are_well_formed,
        batch_matches_single,
        *SHARED_LAWS,
        likelihood_does_not_underflow,
        *likelihood.LAWS,
        cdf_is_a_distribution,
        cdf_matches_density,
        *simulation.LAWS,
        state_times_select,
        enclosure.enclosure_is_the_likelihood,
    )

    uncertainty: Any = None
    y: Any = attrs.field(default=None, kw_only=True, **checks.checked(as_example, optional=True))

    def __attrs_post_init__(self) -> None:
        checks.instance_of(self.subject, "model", Model, "an instance of your ParametricModel")
        with contextlib.suppress(Skip):
            object.__setattr__(self, "subject", self.experiment.model)  # with the set's parameters

    @cached_property
    def experiment(self) -> Experiment:
        if self.uncertainty is None and not getattr(self.subject, "parameters", ()):
            raise Skip("the model has no parameters")
        return Experiment(self.subject, self.uncertainty, self.y)

    @cached_property
    def contests(self) -> list[likelihood.Contest]:
        return likelihood.hold_contests(self)

    @property
    def tolerance(self) -> float:
        return 1e-4 if isinstance(self.subject, abilities.Integrates) else 1e-7

    @cached_property
    def typical_gap(self) -> float:
        """A typical distance between observations, or 1."""
        values = np.unique(_observed(self.experiment.sample(0)))
        return float(np.median(np.abs(values - np.median(values)))) or 1.0

    @cached_property
    def is_additive(self) -> bool:
        """Whether a sample's log-likelihood is the sum of those of its observations."""
        experiment = self.experiment
        y, nodes = experiment.sample(0), experiment.nodes(16, self.rng("additive"))
        parts = y[~np.isnan(y).reshape(len(y), -1).any(axis=1)][:2]
        try:
            each = np.array([experiment.log_likelihood(part[None], nodes) for part in parts])
            return bool(np.isfinite(each).any()) and all(
                agree(experiment.log_likelihood(parts[rows], nodes), each[rows].sum(axis=0), 1e-4)
                for rows in ([-1, 0], [0, -1, -1])
            )
        except Exception:  # the model takes samples of one length only
            return False

    def require(self, ability: type) -> None:
        """Skip the current law unless the model has ``ability``."""
        if not isinstance(self.subject, ability):
            method = next(name for name in vars(ability) if not name.startswith("_"))
            raise Skip(f"the model has no {method}")

    def cases(self) -> st.SearchStrategy[Case]:
        return self.experiment.cases(self.experiment.node_lists(4), self.experiment.is_possible)

    def answers(self, subject: Any, **case: Any) -> dict[str, Any]:
        answers = _batched_answers(subject, **case)
        if isinstance(subject, abilities.Simulates):
            answers["simulate"] = subject.simulate(case["nodes"][0], np.random.default_rng(0))
        return answers
