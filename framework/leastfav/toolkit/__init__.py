"""What plugins share, and users of estimators never need."""

from leastfav.checks import Labels, Mask, Seed
from leastfav.core.abilities import normal_interval
from leastfav.core.evaluation import bound_model, column_order, log_average
from leastfav.core.linear import LinearAxes
from leastfav.core.parts import Part, argument_names, parameters_of
from leastfav.core.sets import bounds_of, members_among
from leastfav.core.targets import Quantity, as_target
from leastfav.expressions.batching import evaluate_batched
from leastfav.expressions.derivatives import differentiate
from leastfav.expressions.graph import UntraceableError
from leastfav.expressions.monotone import is_monotone
from leastfav.expressions.stand_ins import beside
from leastfav.expressions.tracing import is_affine, log_formula
from leastfav.inputs.covariances import cholesky
from leastfav.inputs.errors import unknown_name
from leastfav.inputs.extras import import_extra
from leastfav.registry.components import Component, Plugin
from leastfav.registry.discovery import Registry
from leastfav.results.display import Table, format_bound, labelled_table
from leastfav.results.provenance import Provenance
from leastfav.results.scoring import Score, Trial
from leastfav.toolkit.abilities import (
    Derivatives,
    HasLeastSquares,
    IsConcave,
    LeastSquares,
    PredictsQuantiles,
    StacksSamples,
    SuggestsRanges,
)
from leastfav.toolkit.compiling import compile_cached
from leastfav.toolkit.conic import conic_solver, solve_conic
from leastfav.toolkit.linalg import apply, square_root
from leastfav.toolkit.many import EstimateTable, estimate_many
from leastfav.toolkit.parallel.threads import single_threaded
from leastfav.toolkit.proof.curvature import ConcavePlusConvex
from leastfav.toolkit.proof.proof import Proof, ProofOutcome
from leastfav.toolkit.search.cube import Cube
from leastfav.toolkit.search.evolution import evolve
from leastfav.toolkit.search.exploration import explore
from leastfav.toolkit.search.maximum import as_starts, confirm_maximum, maximize_likelihood
from leastfav.toolkit.search.newton import climb, climb_within, onto_faces
from leastfav.toolkit.search.survey import Survey

__all__ = [
    "Component",
    "ConcavePlusConvex",
    "Cube",
    "Derivatives",
    "EstimateTable",
    "HasLeastSquares",
    "IsConcave",
    "Labels",
    "LeastSquares",
    "LinearAxes",
    "Mask",
    "Part",
    "Plugin",
    "PredictsQuantiles",
    "Proof",
    "ProofOutcome",
    "Provenance",
    "Quantity",
    "Registry",
    "Score",
    "Seed",
    "StacksSamples",
    "SuggestsRanges",
    "Survey",
    "Table",
    "Trial",
    "UntraceableError",
    "apply",
    "argument_names",
    "as_starts",
    "as_target",
    "beside",
    "bound_model",
    "bounds_of",
    "cholesky",
    "climb",
    "climb_within",
    "column_order",
    "compile_cached",
    "confirm_maximum",
    "conic_solver",
    "differentiate",
    "estimate_many",
    "evaluate_batched",
    "evolve",
    "explore",
    "format_bound",
    "import_extra",
    "is_affine",
    "is_monotone",
    "labelled_table",
    "log_average",
    "log_formula",
    "maximize_likelihood",
    "members_among",
    "normal_interval",
    "onto_faces",
    "parameters_of",
    "single_threaded",
    "solve_conic",
    "square_root",
    "unknown_name",
]
