"""Turn the tables of a problem file into components and arrays. Text is only ever looked up."""

import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import attrs

from leastfav.core.sets import Box
from leastfav.inputs.errors import InputError, LeastfavError, unknown_name
from leastfav.problems.files import located
from leastfav.problems.labels import LabelledArray
from leastfav.problems.tables import read_csv
from leastfav.registry.discovery import Registry, check_keys

_COLUMNS = ("column", "columns")


@attrs.frozen
class Builder:
    registry: Registry
    folder: Path
    """Where relative paths start."""
    data: Mapping[str, Any]
    """The settings of [data], whose file is read wherever no other is named."""

    def value(self, given: Any, place: str) -> Any:
        """``given``, with each table that has a type or names a file or a column replaced."""
        if isinstance(given, list):
            return [self.value(item, f"{place}[{i}]") for i, item in enumerate(given, 1)]
        if not isinstance(given, Mapping):
            return given
        if "type" in given:
            return self.component(given, place)
        if given.keys() & {"file", *_COLUMNS}:
            shared = {key: value for key, value in self.data.items() if key not in _COLUMNS}
            with located(place):
                return self.table(given if "file" in given else shared | dict(given))
        return {key: self.value(item, f"{place}.{key}") for key, item in given.items()}

    def table(self, given: Mapping[str, Any]) -> LabelledArray:
        """The array that a table of `read_csv`'s settings describes."""
        settings = dict(given)
        if "column" in settings and "columns" not in settings:
            settings["columns"] = settings.pop("column")
        if isinstance(file := settings.get("file"), str | Path):
            settings["file"] = self.folder / file
        elif "file" in settings:
            raise InputError(f'file must be a path, as in file = "data.csv", but it is {file!r}.')
        table: LabelledArray = call(read_csv, "a CSV file", settings)
        return table

    def component(self, given: Mapping[str, Any], place: str, inside: str | None = None) -> Any:
        """The component of the given type. Its settings' places start with ``inside``."""
        settings = dict(given)
        with located(place):
            if (name := settings.pop("type", None)) is None:
                raise InputError(_untyped("It", given))
            factory = self.registry.find(str(name)).factory
            grid = _take_grid(settings) if factory is Box else None
            check_keys(factory, name, settings)
        prefix = f"{place}." if inside is None else inside
        settings = {key: self.value(item, prefix + key) for key, item in settings.items()}
        with located(place):
            built = call(factory, name, settings)
            if grid is None:
                return built
            return built.grid(**grid) if isinstance(grid, Mapping) else built.grid(grid)


def _take_grid(ranges: dict[str, Any]) -> Any:
    for key, item in ranges.items():
        if not isinstance(item, list) and get_close_matches(key.lower(), ["grid"]):
            if key != "grid":
                raise unknown_name("setting of box:", key, ["grid"])
            return ranges.pop(key)
    return None


def _untyped(name: str, table: Mapping[str, Any]) -> str:
    """The message for a table that is neither a component nor a file's contents."""
    needs = f'{name} needs type = "...", one of the names that `leastfav plugins` lists, or file.'
    return needs + _misspelt(table)


def _misspelt(table: Mapping[str, Any]) -> str:
    for key in map(str, table):
        near = get_close_matches(key.lower(), ["type", "file", *_COLUMNS], n=1, cutoff=0.7)
        for meant in ["type"] if key in ("name", "kind") else near:
            return f" Did you mean {meant!r} for {key!r}?"
    return ""


def call(function: Callable[..., Any], name: str, settings: Mapping[str, Any]) -> Any:
    """``function(**settings)``, where a list under the name of its *arguments is spread."""
    check_keys(function, name, settings)
    named, spread = dict(settings), []
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.VAR_POSITIONAL:
            spread = named.pop(key)
    try:
        return function(*spread, **named)
    except (TypeError, ValueError) as error:
        for key, item in settings.items():
            for table in item if isinstance(item, list) else [item]:
                # It may have arrived where a component or a column was expected.
                if isinstance(table, dict) and (_misspelt(table) or "dict" in str(error)):
                    raise InputError(_untyped(key, table)) from error
        if isinstance(error, LeastfavError):
            raise
        raise InputError(f"{name} refused its settings: {error}") from error
