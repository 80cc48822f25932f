"""The hooks through which plugins announce what they offer."""

from collections.abc import Iterable
from typing import Any

import pluggy

from leastfav.registry.components import Registrar

hookspec = pluggy.HookspecMarker("leastfav")
hookimpl = pluggy.HookimplMarker("leastfav")


@hookspec
def leastfav_register(registry: Registrar) -> None:
    """Call ``registry.add(name, component)`` and ``registry.add_demo(name, function)``."""


@hookspec
def leastfav_exams() -> Iterable[Any]:  # type: ignore[empty-body]
    """The exams that ``leastfav check`` runs. Only it calls this, so import them inside."""


@hookspec
def leastfav_records() -> Iterable[type]:  # type: ignore[empty-body]
    """Record types that importing the plugin does not define, for opening stored results."""
