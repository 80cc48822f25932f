"""The hooks through which plugins announce what they offer."""

from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from leastfav.registry import Registrar

hookspec = pluggy.HookspecMarker("leastfav")
hookimpl = pluggy.HookimplMarker("leastfav")


@hookspec
def leastfav_register(registry: "Registrar") -> None:
    """Call ``registry.add(name, component)`` and ``registry.add_demo(name, function)``."""
