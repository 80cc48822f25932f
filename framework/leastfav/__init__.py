"""Estimation with guarantees. Plugins find more in `leastfav.toolkit`."""

from importlib import import_module
from typing import TYPE_CHECKING

from leastfav import checks, toolkit
from leastfav.checks import Array
from leastfav.core.abilities import (
    Cutoff,
    Encloses,
    HasCdf,
    HasHiddenState,
    HasMeanAndStd,
    HasSetProbability,
    HasStandardResiduals,
    HasUniformResiduals,
    Integrates,
    KnowsLikelihoodRatio,
    Moments,
    Predicts,
    Replicates,
    Simulates,
)
from leastfav.core.constraints import Constraint, Convex, Evidence, Exactly, Rows, Support
from leastfav.core.estimators import Estimator
from leastfav.core.evaluation import Evaluation
from leastfav.core.indices import ConformityIndex
from leastfav.core.linear import HasLinearSystem, LinearModel, LinearSystem
from leastfav.core.models import Model, ParametricModel
from leastfav.core.sets import Ball, Box, FiniteSet, Grid, UncertaintySet
from leastfav.core.targets import Prediction, State, Target, Weighted
from leastfav.inputs.errors import (
    ContradictionError,
    ConvergenceError,
    InputError,
    LeastfavError,
    LimitError,
    MissingAbilityError,
    PluginError,
    UnavailableError,
)
from leastfav.registry.components import Registrar
from leastfav.registry.discovery import create, default_registry, plugins
from leastfav.registry.hooks import hookimpl
from leastfav.registry.requirements import require
from leastfav.results.display import Readable, format_table
from leastfav.results.estimate import Estimate
from leastfav.results.guarantee import Guarantee
from leastfav.results.records import Record, from_json, load
from leastfav.results.report import Report
from leastfav.toolkit.parallel.model import ParallelModel

__all__ = [
    "Array",
    "Average",
    "Ball",
    "Box",
    "ConformityIndex",
    "Constraint",
    "ContradictionError",
    "ConvergenceError",
    "Convex",
    "Cutoff",
    "Design",
    "Encloses",
    "Estimate",
    "Estimator",
    "Evaluation",
    "Evidence",
    "Exactly",
    "FiniteSet",
    "Grid",
    "Guarantee",
    "HasCdf",
    "HasHiddenState",
    "HasLinearSystem",
    "HasMeanAndStd",
    "HasSetProbability",
    "HasStandardResiduals",
    "HasUniformResiduals",
    "InputError",
    "Integrates",
    "KnowsLikelihoodRatio",
    "LeastfavError",
    "LimitError",
    "LinearModel",
    "LinearSystem",
    "MissingAbilityError",
    "Model",
    "Moments",
    "ParallelModel",
    "ParametricModel",
    "PluginError",
    "Prediction",
    "Predicts",
    "Readable",
    "Record",
    "Registrar",
    "Replicates",
    "Report",
    "Rows",
    "Simulates",
    "State",
    "Support",
    "Target",
    "UnavailableError",
    "UncertaintySet",
    "Weighted",
    "checks",
    "create",
    "default_registry",
    "format_table",
    "from_json",
    "hookimpl",
    "load",
    "load_problem",
    "plots",
    "plugins",
    "read_csv",
    "require",
    "study",
    "toolkit",
]

if TYPE_CHECKING:
    from leastfav import plots
    from leastfav import testing as testing
    from leastfav.problems import load_problem, read_csv
    from leastfav.studies import Average, Design, study
else:
    _ON_FIRST_USE = {
        "plots": ("plots",),
        "problems": ("load_problem", "read_csv"),
        "studies": ("Average", "Design", "study"),
        "testing": ("testing",),
    }

    def __getattr__(name: str) -> object:
        for package, names in _ON_FIRST_USE.items():
            if name in names:
                module = import_module(f"leastfav.{package}")
                return module if name == package else getattr(module, name)
        raise AttributeError(f"module 'leastfav' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
