"""What plugins offer."""

from collections.abc import Callable
from typing import Any

import attrs

from leastfav.inputs.errors import PluginError


@attrs.frozen
class Component:
    """Something that a plugin offers under a name."""

    name: str
    kind: str
    """"model", "set", "index", "estimator", "target", "demo" or "other"."""
    factory: Callable[..., Any]
    plugin: str
    distribution: str


@attrs.frozen
class Plugin:
    """A plugin, with its components or with the reason why it has none."""

    name: str
    distribution: str
    components: tuple[Component, ...] = ()
    error: str | None = None
    blocked: bool = False
    hooks: Any = attrs.field(default=None, eq=False, repr=False)
    """Its own pluggy relay, if it loaded."""

    def announced(self, hook: str) -> list[Any]:
        """Whatever its implementation of ``hook`` lists."""
        answers = [] if self.hooks is None else getattr(self.hooks, hook)()
        return [item for answer in answers for item in answer]


@attrs.frozen
class Registrar:
    """What a plugin's hook receives. Its additions count only if the hook returns."""

    _plugin: str
    _distribution: str
    components: list[Component] = attrs.field(factory=list, init=False)

    def add(self, name: str, factory: Callable[..., Any]) -> None:
        """Offer a class, or a function that builds an object, as ``name``."""
        self._add(name, getattr(factory, "component_kind", "other"), factory)

    def add_demo(self, name: str, demo: Callable[[], Any]) -> None:
        """Offer ``leastfav demo NAME``, a function that returns a `Report`."""
        self._add(name, "demo", demo)

    def _add(self, name: str, kind: str, factory: Callable[..., Any]) -> None:
        if not isinstance(name, str) or not name or ":" in name or not callable(factory):
            raise PluginError(
                f"add takes a name without ':' and a class or function, not {name!r}, {factory!r}"
            )
        self.components.append(Component(name, kind, factory, self._plugin, self._distribution))
