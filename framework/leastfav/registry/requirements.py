"""Refuse a part that does not fit, and name the installed ones that would."""

from typing import Any, Protocol

from leastfav.inputs.errors import InputError, MissingAbilityError
from leastfav.registry.discovery import default_registry


def require(model: object, *abilities: type, by: str) -> None:
    """Refuse a model that has none of ``abilities``, naming installed components that do."""
    if isinstance(model, abilities):
        return
    needed = " or ".join(map(_describe, abilities))
    if isinstance(model, type) and issubclass(model, abilities):
        name = model.__name__
        raise MissingAbilityError(f"{by} needs {needed}, not the class {name}. Write {name}(...).")
    raise MissingAbilityError(
        f"{by} needs {needed}, and {type(model).__name__} does not offer that. "
        f"Installed components that do: {', '.join(installed_with(*abilities)) or 'none'}."
    )


def installed_with(*abilities: type) -> list[str]:
    """The names of the installed components that have any of ``abilities``."""
    return sorted(
        component.name
        for component in default_registry().components
        if isinstance(component.factory, type) and issubclass(component.factory, abilities)
    )


def _describe(ability: type) -> str:
    if Protocol not in ability.__bases__:
        return f"a {ability.__name__}"
    method = next(name for name in vars(ability) if not name.startswith("_"))
    return f"the method {method} ({ability.__name__})"


def instance_of(value: Any, name: str, kind: type, example: str) -> None:
    """Refuse a ``value`` that is not a ``kind``, offering an ``example`` of one."""
    if not isinstance(value, kind):
        arrived = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        message = f"{name} must be a {kind.__name__}, such as {example}, not {arrived}."
        if able := ", ".join(installed_with(kind)):
            raise MissingAbilityError(f"{message} Installed components that are one: {able}.")
        raise InputError(message)
