"""Turn the tables of a problem file into components and arrays. Text is only ever looked up."""

import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any

import attrs

from leastfav.core.models import ParametricModel
from leastfav.core.sets import Box
from leastfav.inputs.errors import InputError, LeastfavError, unknown_name
from leastfav.problems.conditions import take_conditions
from leastfav.problems.files import located
from leastfav.problems.sources import COLUMN_KEYS, Sources
from leastfav.registry.discovery import Registry, check_keys


@attrs.frozen
class Builder:
    registry: Registry
    sources: Sources

    def value(self, given: Any, place: str) -> Any:
        """``given``, with each table that has a type or names a file or a column replaced."""
        if isinstance(given, list):
            return [self.value(item, f"{place}[{i}]") for i, item in enumerate(given, 1)]
        if not isinstance(given, Mapping):
            return given
        if "type" in given:
            return self.component(given, place)
        if given.keys() & {"file", *COLUMN_KEYS}:
            with located(place):
                return self.sources.array(given)
        return {key: self.value(item, f"{place}.{key}") for key, item in given.items()}

    def component(self, given: Mapping[str, Any], place: str, nested: bool = True) -> Any:
        """The component of the given type. The outermost one's settings are places themselves."""
        settings, supplied = dict(given), {}
        with located(place):
            if (name := settings.pop("type", None)) is None:
                raise InputError(_untyped("It", given))
            factory = self.registry.find(str(name)).factory
            grid = _take_grid(settings) if factory is Box else None
            conditions = take_conditions(settings) if factory is Box else []
            if "formula" in settings and "data" not in settings:
                supplied["data"] = self.sources.frame(settings.values())
            check_keys(factory, name, settings | supplied)
        # The model comes first, so that other files' columns can be matched to its parameters.
        for key in sorted(settings, key=lambda key: (key != "model", key != "uncertainty")):
            settings[key] = self.value(settings[key], f"{place}.{key}" if nested else key)
        with located(place):
            built = call(factory, name, settings | supplied)
            if isinstance(built, ParametricModel | Box):
                self.sources.spell_as(built.parameters)
            for condition in conditions:
                built = built.where(condition)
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
        near = get_close_matches(key.lower(), ["type", "file", *COLUMN_KEYS], n=1, cutoff=0.7)
        for meant in ["type"] if key in ("name", "kind") else near:
            return f" Did you mean {meant!r} for {key!r}?"
    return ""


def call(function: Callable[..., Any], name: str, settings: Mapping[str, Any]) -> Any:
    """``function(**settings)``, where a list under the name of its *arguments is unpacked."""
    check_keys(function, name, settings)
    named, listed = dict(settings), []
    for key, parameter in inspect.signature(function).parameters.items():
        if parameter.kind == parameter.VAR_POSITIONAL:
            listed = named.pop(key, [])
    try:
        return function(*listed, **named)
    except (TypeError, ValueError) as error:
        for key, item in settings.items():
            for table in item if isinstance(item, list) else [item]:
                # It may have arrived where a component or a column was expected.
                if isinstance(table, dict) and (_misspelt(table) or "dict" in str(error)):
                    raise InputError(_untyped(key, table)) from error
        if isinstance(error, LeastfavError):
            raise
        raise InputError(f"{name} refused its settings: {error}") from error
