"""A problem file: an estimator, its sample, and what to ask of it."""

import functools
import inspect
import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

import attrs

from leastfav.checks import Array
from leastfav.core.estimators import Estimator
from leastfav.inputs.errors import InputError, unknown_name
from leastfav.problems import helpers
from leastfav.problems.builder import Builder
from leastfav.problems.files import located, read_text
from leastfav.registry.discovery import Registry, check_keys, default_registry
from leastfav.registry.requirements import require

FORMAT = 1
_METHODS = ("estimate", "path", "band", "solve")
_SECTIONS = ("format", "data", "estimator", "run")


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


def load_problem(
    path: str | PathLike[str],
    *,
    data: str | PathLike[str] | None = None,
    registry: Registry | None = None,
) -> Problem:
    """Build the problem that a TOML file states. Its text is never evaluated.

    Args:
        path: The file. The paths in it start from its folder.
        data: A CSV file to read in place of the one that [data] names.
        registry: Where types are looked up; by default, among the installed plugins.
    """
    with located(path):
        document = _parse(Path(path))
        sample, question = _section(document, "data"), _section(document, "run")
        if data is not None:
            sample["file"] = Path(data).absolute()
        builder = Builder(_with_helpers(registry or default_registry()), Path(path).parent, sample)
        estimator = builder.component(_estimator(document), "estimator", "")
        require(estimator, Estimator, by="[estimator]")
        with located("data"):
            y = builder.table(sample) if sample else None
        method = question.pop("method", "estimate")
        settings = {key: builder.value(item, f"run.{key}") for key, item in question.items()}
        return Problem(estimator, y, str(method), settings)


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path, "utf-8", "Give a TOML file, saved as UTF-8.")
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"It is not valid TOML: {error}. Text needs straight quotes, and a path needs / "
            "in place of \\."
        ) from None
    if "format" not in document:
        raise InputError(f"It states no format. Make format = {FORMAT} its first line.")
    if (version := document["format"]) != FORMAT or isinstance(version, bool):
        raise InputError(
            f"It has format {version!r}, but this leastfav reads format {FORMAT}. "
            "Correct it, or upgrade leastfav."
        )
    return document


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
