"""Estimation with guarantees. Everything that a user or a plugin needs is named here."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from leastfav import checks, plots
from leastfav.abilities import (
    Cutoff,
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
    normal_interval,
    require,
)
from leastfav.batching import evaluate_batched
from leastfav.checks import Array, Labels, Mask, Seed
from leastfav.conic import conic_solver, solve_conic
from leastfav.constraints import Constraint, Convex, Evidence, Exactly, Rows, Support
from leastfav.display import Readable, Table, format_bound, labelled_table
from leastfav.errors import (
    ContradictionError,
    ConvergenceError,
    InputError,
    LeastfavError,
    LimitError,
    MissingAbilityError,
    PluginError,
    UnavailableError,
    unknown_name,
)
from leastfav.estimators import Estimator
from leastfav.evaluation import Evaluation, column_order
from leastfav.extras import import_extra
from leastfav.factors import square_root
from leastfav.hooks import hookimpl
from leastfav.indices import ConformityIndex
from leastfav.models import LinearModel, Model, ParametricModel
from leastfav.parallel_model import ParallelModel
from leastfav.parts import Part, argument_names, parameters_of
from leastfav.problems import Problem, load_problem, read_csv
from leastfav.records import Record, from_json, load
from leastfav.registry import (
    Component,
    Plugin,
    Registrar,
    Registry,
    create,
    default_registry,
    plugins,
)
from leastfav.results import Estimate, Guarantee, Report, format_table
from leastfav.search.cube import Cube
from leastfav.search.evolution import evolve
from leastfav.search.newton import climb, onto_faces
from leastfav.search.survey import Survey, maximize_likelihood
from leastfav.sets import Ball, Box, FiniteSet, Grid, UncertaintySet
from leastfav.statespace import HasLinearSystem, LinearSystem
from leastfav.studies.designs import Design
from leastfav.studies.running import study
from leastfav.studies.table import Average, Study, StudyRow
from leastfav.targets import Prediction, Quantity, State, Target, Weighted, as_target

__all__ = [
    "Array",
    "Average",
    "Ball",
    "Box",
    "Component",
    "ConformityIndex",
    "Constraint",
    "ContradictionError",
    "ConvergenceError",
    "Convex",
    "Cube",
    "Cutoff",
    "Design",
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
    "Labels",
    "LeastfavError",
    "LimitError",
    "LinearModel",
    "LinearSystem",
    "Mask",
    "MissingAbilityError",
    "Model",
    "Moments",
    "ParallelModel",
    "ParametricModel",
    "Part",
    "Plugin",
    "PluginError",
    "Prediction",
    "Predicts",
    "Problem",
    "Quantity",
    "Readable",
    "Record",
    "Registrar",
    "Registry",
    "Replicates",
    "Report",
    "Rows",
    "Seed",
    "Simulates",
    "State",
    "Study",
    "StudyRow",
    "Support",
    "Survey",
    "Table",
    "Target",
    "UnavailableError",
    "UncertaintySet",
    "Weighted",
    "argument_names",
    "as_target",
    "checks",
    "climb",
    "column_order",
    "conic_solver",
    "create",
    "default_registry",
    "evaluate_batched",
    "evolve",
    "format_bound",
    "format_table",
    "from_json",
    "hookimpl",
    "import_extra",
    "labelled_table",
    "load",
    "load_problem",
    "maximize_likelihood",
    "normal_interval",
    "onto_faces",
    "parameters_of",
    "plots",
    "plugins",
    "read_csv",
    "require",
    "solve_conic",
    "square_root",
    "study",
    "unknown_name",
]


if TYPE_CHECKING:
    from leastfav import testing as testing
else:

    def __getattr__(name: str) -> ModuleType:
        # The conformance kit needs an extra, so it loads on first use.
        if name == "testing":
            return import_module("leastfav.testing")
        raise AttributeError(f"module 'leastfav' has no attribute {name!r}")
