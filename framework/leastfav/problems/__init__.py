"""Problems stated in a TOML file, with their data in CSV files."""

from leastfav.problems.problem import GroupedProblem, Problem, load_problem
from leastfav.problems.reader.tables import read_csv

__all__ = ["GroupedProblem", "Problem", "load_problem", "read_csv"]
