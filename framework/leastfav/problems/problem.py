"""A problem file: an estimator, its sample, and what to ask of it."""

import functools
import inspect
import re
import tomllib
from collections.abc import Callable, Hashable, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from leastfav.checks import Array
from leastfav.core.estimators import Estimator
from leastfav.inputs.errors import InputError, LeastfavError, LimitError, unknown_name
from leastfav.problems import helpers
from leastfav.problems.builder import Builder
from leastfav.problems.files import lines_of, located, read_text
from leastfav.problems.sources import Sources
from leastfav.registry.discovery import Registry, check_keys, default_registry
from leastfav.registry.requirements import require
from leastfav.results.records import TOO_DEEP, within_limits
from leastfav.toolkit.many import EstimateTable, estimate_many
from leastfav.toolkit.parallel.workers import as_workers

FORMAT = 1
_METHODS = ("estimate", "path", "band", "smooth", "solve")
_SECTIONS = ("format", "data", "estimator", "run")
_LONG_KEY = re.compile(r"""(\.[ \t]*+([\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+){100}""")


@attrs.frozen(eq=False)
class Problem:
    """What `load_problem` builds. The ``estimator`` may be used on other samples too."""

    estimator: Estimator
    y: Array | None
    method: str = "estimate"
    settings: Mapping[str, Any] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        offered = [name for name in _METHODS if hasattr(self.estimator, name)]
        if self.method not in offered:
            raise unknown_name(f"method of {type(self.estimator).__name__}:", self.method, offered)
        if self.y is None and self._takes_sample:
            raise InputError('It names no sample. Add a table [data] with file = "data.csv".')
        with located("run"):
            check_keys(self._question, self.method, self.settings)

    def run(self) -> Any:
        """The estimator's result."""
        return self._question(**self.settings)

    @property
    def _takes_sample(self) -> bool:
        accepted = inspect.signature(getattr(self.estimator, self.method)).parameters
        return self.method == "estimate" or "y" in accepted

    @property
    def _question(self) -> "functools.partial[Any]":
        sample = (self.y,) if self._takes_sample else ()
        return functools.partial(getattr(self.estimator, self.method), *sample)


@attrs.frozen(eq=False)
class GroupedProblem:
    """What `load_problem` builds when a column groups the rows: a `Problem` for each group."""

    groups: Mapping[Hashable, Problem | LeastfavError]
    """A group whose own rows were refused has its error."""
    workers: Any = None

    def run(self) -> EstimateTable:
        """One table, in which a group that fails loses no other."""
        jobs = {key: (_Solver(), problem) for key, problem in self.groups.items()}
        return estimate_many(jobs, workers=self.workers)


class _Solver(Estimator):
    def estimate(self, y: Any) -> Any:
        if isinstance(y, LeastfavError):
            raise y
        return y.run()


def load_problem(
    path: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    by: str | None = None,
    registry: Registry | None = None,
) -> Any:
    """The `Problem` or `GroupedProblem` that a TOML file states. Its text is never evaluated.

    Args:
        path: The file. The paths in it start from its folder.
        data: A CSV file to read in place of the one that [data] names.
        by: A column to group the rows by, in place of any that [data] names.
        registry: Where types are looked up; by default, among the installed plugins.
    """
    with located(path):
        document = _parse(Path(path))
        sample, question = _section(document, "data"), _section(document, "run")
        sample |= {} if data is None else {"file": Path(data).absolute()}
        sample |= {} if by is None else {"by": by}
        sources = Sources(Path(path).parent, sample)
        registry, settings = _with_helpers(registry or default_registry()), _estimator(document)
        method = str(question.pop("method", "estimate"))

        def build(sources: Sources, estimator: Any = None) -> Problem:
            with located("data"):
                y = sources.sample() if sample else None
            builder = Builder(registry, sources)
            estimator = estimator or builder.component(settings, "estimator", nested=False)
            require(estimator, Estimator, by="[estimator]")
            asked = {key: builder.value(item, f"run.{key}") for key, item in question.items()}
            return Problem(estimator, y, method, asked)

        if "by" not in sample:
            return build(sources)
        if method in ("path", "solve"):
            raise InputError(f"Groups need a method that gives one estimate each, not {method!r}.")
        workers = as_workers(question.pop("workers", None))
        with located("data"):
            groups = sources.groups()
        return GroupedProblem(_each_group(build, groups), workers)


def _each_group(
    build: Callable[[Sources, Any], Problem], groups: Mapping[Hashable, Sources]
) -> dict[Hashable, Problem | LeastfavError]:
    problems: dict[Hashable, Problem | LeastfavError] = {}
    shared = None  # an estimator that reads no column serves every group, with what it remembers
    for key, sources in groups.items():
        try:
            problems[key] = problem = build(sources, shared)
            shared = None if sources.columns_read else problem.estimator
        except LeastfavError as error:
            problems[key] = error
    errors = [problem for problem in problems.values() if isinstance(problem, LeastfavError)]
    if len(errors) == len(problems):  # the fault is the problem file's
        raise errors[0]
    return problems


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path, "utf-8", "Give a TOML file, saved as UTF-8.")
    try:
        if _LONG_KEY.search(text):  # the parser would take quadratic time over it
            raise RecursionError
        document = tomllib.loads("\n".join(lines_of(text)))
    except RecursionError:
        raise LimitError(TOO_DEEP) from None
    except ValueError as error:
        raise InputError(
            f"It is not valid TOML: {error}. Text needs straight quotes, and a path needs / "
            "in place of \\."
        ) from None
    _check_limits(document)
    if "format" not in document:
        raise InputError(f"It states no format. Make format = {FORMAT} its first line.")
    if (version := document["format"]) != FORMAT or isinstance(version, bool):
        raise InputError(
            f"It has format {version!r}, but this leastfav reads format {FORMAT}. "
            "Correct it, or upgrade leastfav."
        )
    return document


def _check_limits(value: Any, depth: int = 0) -> None:
    within_limits(value, depth)
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            _check_limits(item, depth + 1)


def _section(document: Mapping[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(section := document.get(name, {}), dict):
        raise InputError(f"{name} must be a table, written [{name}], but it is {section!r}.")
    return dict(section)


def _estimator(document: Mapping[str, Any]) -> dict[str, Any]:
    """The table [estimator], with the settings that stand beside it as tables of their own."""
    settings = _section(document, "estimator")
    beside = {key: item for key, item in document.items() if key not in _SECTIONS}
    for key in beside:
        if get_close_matches(key.lower(), set(_SECTIONS) - document.keys(), cutoff=0.8):
            raise unknown_name("table", key, _SECTIONS)
        if key in settings:
            raise InputError(f"{key} is given both in [estimator] and outside it. Remove one.")
    return settings | beside


def _with_helpers(registry: Registry) -> Registry:
    extended = Registry()
    extended.plugins[:] = registry.plugins
    extended.register("problems", helpers, "leastfav")
    return extended
