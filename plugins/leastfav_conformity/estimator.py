"""The minimax estimator under conformity constraints."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import attrs

import leastfav as lf
from leastfav import checks, toolkit
from leastfav_conformity import finite
from leastfav_conformity.box.exchange import Exchange
from leastfav_conformity.indices.levels import with_level
from leastfav_conformity.indices.likelihood import as_indices
from leastfav_conformity.intervals import bands
from leastfav_conformity.intervals.results import Band
from leastfav_conformity.problem import Settings
from leastfav_conformity.results import ConformityEstimate, ConformityPath
from leastfav_conformity.solver.active_set import maximize
from leastfav_conformity.solver.conic import maximize_with


@attrs.frozen(eq=False)
class ConformityMinimax(lf.Estimator):
    """The estimate whose worst conditional mean square error, over conforming priors, is least.

    It solves min_η max_f E_f[‖target − η‖² | y] over the priors f on ``uncertainty`` that meet
    every index: problem (8) of "Minimax Estimation in Regression under Sample Conformity
    Constraints".

    Args:
        model: A `ParametricModel`.
        uncertainty: A `Box`, a grid, a `FiniteSet` or any other set with the model's names.
        conformity: Indices that the prior must all meet. By default
            ``[Likelihood(confidence=0.95)]``; ``[]`` leaves the prior free.
        target: By default the set's parameters. Or a name, several, a function of parameters,
            "state", or a `Target` such as `State`, `Prediction` or `Weighted`.
        solver: The name of a cvxpy solver, to use in place of the built-in one.
        tol: The relative gap allowed between ``risk`` and ``risk_lower``, before a proof's own.
        max_iterations: The limit on each loop of the solver.
        effort: Multiplies the work allowed for proving or searching a continuous set.
        starts: Guesses from which to search too: dictionaries, results or rows.
        conforming: Whether a minimax centre that the tests reject gives way to a point they keep.

    >>> import numpy as np
    >>> class Coin(lf.ParametricModel):
    ...     parameters = ("p",)
    ...     def log_likelihood(self, y, nodes):
    ...         return np.log(np.where(y == 1, nodes, 1 - nodes)).sum(axis=1)
    >>> nodes = lf.FiniteSet(p=[0.1, 0.5, 0.7, 0.9])
    >>> result = ConformityMinimax(Coin(), nodes).estimate([1, 1, 0, 1, 1, 1])
    >>> result.value.round(6), round(result.risk, 6)
    (array([0.7]), 0.04)
    """

    model: lf.ParametricModel
    uncertainty: Any
    conformity: tuple[lf.ConformityIndex, ...] = attrs.field(default=None, converter=as_indices)
    target: Any = attrs.field(default=None, kw_only=True)
    solver: str | None = attrs.field(default=None, kw_only=True)
    tol: float = attrs.field(default=1e-6, converter=checks.as_tol, kw_only=True)
    max_iterations: int = attrs.field(
        default=10_000, converter=checks.as_max_iterations, kw_only=True
    )

    effort: float = attrs.field(
        default=1, kw_only=True, **checks.checked(checks.as_number, above=0)
    )
    starts: Any = attrs.field(default=None, kw_only=True, repr=False)
    conforming: bool = attrs.field(default=True, kw_only=True, **checks.checked(checks.as_flag))

    def __attrs_post_init__(self) -> None:
        model = toolkit.bound_model(self.model, self.uncertainty, by="ConformityMinimax")
        object.__setattr__(self, "model", model)
        if self.starts is not None:
            object.__setattr__(self, "starts", toolkit.as_starts(self.starts, self._whole))
        if isinstance(self.uncertainty, lf.Box):
            toolkit.Cube.check(int((self.uncertainty.lower < self.uncertainty.upper).sum()))
        object.__setattr__(
            self, "target", toolkit.as_target(self.target, self.uncertainty.parameters)
        )
        self.target.check(self.model)
        for index in self.conformity:
            index.check(self.model)
        if self.solver is not None:
            object.__setattr__(self, "solver", toolkit.conic_solver(self.solver))

    def estimate(self, y: Any) -> ConformityEstimate:
        """The estimate from the sample ``y``. NaN marks a missing value."""
        return self._solve(y, [self.conformity])[0]

    def path(self, y: Any, **setting: Any) -> ConformityPath:
        """The results at several levels, as in ``path(y, ratio=[0.1, 0.5, 0.9])``.

        This is the Pareto front of section 4.2. The setting changes in every index that has it.
        On a finite set the model is evaluated once.
        """
        if len(setting) != 1:
            raise lf.InputError("path takes one list of levels, as in path(y, ratio=[0.1, 0.9]).")
        ((name, given),) = setting.items()
        levels = checks.as_array(given, name, ndim=1)
        variants = [with_level(self.conformity, name, level) for level in levels.tolist()]
        return ConformityPath(setting=name, levels=levels, results=tuple(self._solve(y, variants)))

    def band(self, y: Any, target: Any = None, *, level: float = 0.95) -> Band:
        """Limits that hold each entry of ``target`` with probability ``level``.

        They allow for the unknown parameters, which ``value ± sqrt(risk)`` does not do for a hidden
        state or a new observation. Of the estimator's indices, only those with a confidence level
        are used, each at the level that the band needs.
        """
        level = checks.as_number(level, "level", above=0, below=1)
        chosen = (
            self.target
            if target is None
            else toolkit.as_target(target, self.uncertainty.parameters)
        )
        chosen.check(self.model)
        search = {"effort": self.effort, "starts": self.starts}
        found = bands.band(self.model, y, self._whole, self.conformity, chosen, level, search)
        return found.made_by(self, y)

    def explain(self, y: Any, result: ConformityEstimate) -> "list[lf.plots.Panel]":
        """Panels that draw ``result``, and how this estimator came to it."""
        from leastfav_conformity.plots.figures import explanations

        return explanations(self, y, result)

    @property
    def _whole(self) -> Any:
        """The set, or the one that a grid stands for."""
        where = self.uncertainty
        return where.uncertainty if isinstance(where, lf.Grid) else where

    def _solve(
        self, y: Any, variants: Sequence[Sequence[lf.ConformityIndex]]
    ) -> list[ConformityEstimate]:
        @cache
        def survey() -> toolkit.Survey:
            search = {"effort": self.effort, "starts": self.starts}
            return toolkit.maximize_likelihood(self.model, y, self._whole, defer=True, **search)

        backend = maximize if self.solver is None else partial(maximize_with, self.solver)
        settings = Settings(self.target, self.tol, self.max_iterations, backend, self.conforming)
        if isinstance(self.uncertainty, lf.FiniteSet):
            evaluation = lf.Evaluation.on(self.model, y, self.uncertainty, by="ConformityMinimax")
            results = finite.solve(evaluation, self.uncertainty, variants, settings, survey)
        else:
            results = [Exchange(survey(), indices, settings).solve() for indices in variants]
        return [result.made_by(self, y) for result in results]
