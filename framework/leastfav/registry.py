"""Find plugins, keep their failures apart, and build components by name."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import EntryPoint, entry_points, version
from typing import Any

import attrs
import pluggy

from leastfav import hooks
from leastfav.errors import InputError, PluginError, unknown_name
from leastfav.estimators import Estimator
from leastfav.indices import ConformityIndex
from leastfav.models import LinearModel, Model
from leastfav.parallel_model import ParallelModel
from leastfav.results import Report
from leastfav.sets import Ball, Box, FiniteSet, UncertaintySet
from leastfav.targets import Prediction, State, Target

_KINDS = {
    Model: "model",
    UncertaintySet: "set",
    ConformityIndex: "index",
    Estimator: "estimator",
    Target: "target",
}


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


@attrs.frozen
class Registrar:
    """What a plugin's hook receives. Its additions count only if the hook returns."""

    _plugin: str
    _distribution: str
    components: list[Component] = attrs.field(factory=list, init=False)

    def add(self, name: str, factory: Callable[..., Any]) -> None:
        """Offer a class, or a function that builds an object, as ``name``."""
        bases = getattr(factory, "__mro__", ())
        self._add(name, next((k for base, k in _KINDS.items() if base in bases), "other"), factory)

    def add_demo(self, name: str, demo: Callable[[], Report]) -> None:
        """Offer ``leastfav demo NAME``."""
        self._add(name, "demo", demo)

    def _add(self, name: str, kind: str, factory: Callable[..., Any]) -> None:
        if not isinstance(name, str) or not name or ":" in name or not callable(factory):
            raise PluginError(
                f"add takes a name without ':' and a class or function, not {name!r}, {factory!r}"
            )
        self.components.append(Component(name, kind, factory, self._plugin, self._distribution))


@attrs.define
class Registry:
    """Plugins and their components. A new one holds only the kernel's own components."""

    plugins: list[Plugin] = attrs.field(factory=list, init=False)

    def __attrs_post_init__(self) -> None:
        self.register("kernel", _KernelPlugin, "leastfav")

    @classmethod
    def discover(cls, blocked: Iterable[str] = ()) -> "Registry":
        """Load every entry point of the group ``leastfav`` but those named in ``blocked``."""
        registry, blocked = cls(), set(blocked)
        for point in sorted(entry_points(group="leastfav"), key=lambda point: point.name):
            distribution = _distribution(point)
            if point.name in blocked:
                registry.plugins.append(Plugin(point.name, distribution, blocked=True))
            else:
                registry._load(point.name, distribution, functools.partial(_import, point))
        return registry

    def register(self, name: str, plugin: object, distribution: str = "(not installed)") -> Plugin:
        """Add a module or object that implements the hooks. A failure is recorded, not raised."""
        return self._load(name, distribution, lambda: plugin)

    @property
    def components(self) -> list[Component]:
        """Everything that `create` can build."""
        return [c for plugin in self.plugins for c in plugin.components if c.kind != "demo"]

    @property
    def demos(self) -> list[Component]:
        return [c for plugin in self.plugins for c in plugin.components if c.kind == "demo"]

    @property
    def clashes(self) -> list[str]:
        """One sentence for each name that several plugins claim."""
        claims: dict[tuple[str, bool], list[Component]] = {}
        for component in self.components + self.demos:
            claims.setdefault((component.name, component.kind == "demo"), []).append(component)
        return [_clash(owners) for owners in claims.values() if len(owners) > 1]

    def find(self, name: str, *, demo: bool = False) -> Component:
        """The component called ``name``; ``plugin:name`` chooses among rival claims."""
        offered = self.demos if demo else self.components
        owners = [c for c in offered if name in (c.name, f"{c.plugin}:{c.name}")]
        if len(owners) > 1:
            raise PluginError(_clash(owners))
        if not owners:
            error = unknown_name("demo" if demo else "component", name, (c.name for c in offered))
            absent = "".join(
                f" The plugin {p.name!r} is {f'broken: {p.error}' if p.error else 'blocked'}."
                for p in self.plugins
                if p.error or p.blocked
            )
            raise InputError(f"{error}{absent}")
        return owners[0]

    def create(self, name: str, /, *args: Any, **settings: Any) -> Any:
        """Build the component called ``name``."""
        factory = self.find(name).factory
        check_keys(factory, name, settings, len(args))
        return factory(*args, **settings)

    def _load(self, name: str, distribution: str, load: Callable[[], object]) -> Plugin:
        registrar = Registrar(name, distribution)
        try:
            _call_hooks(load(), name, registrar)
            plugin = Plugin(name, distribution, tuple(registrar.components))
        except (Exception, SystemExit) as error:
            plugin = Plugin(name, distribution, error=f"{type(error).__name__}: {error}")
        self.plugins.append(plugin)
        return plugin


@functools.cache
def default_registry() -> Registry:
    """The installed plugins, less those listed, with commas, in ``LEASTFAV_BLOCK``."""
    return Registry.discover(os.environ.get("LEASTFAV_BLOCK", "").replace(",", " ").split())


def create(name: str, /, *args: Any, **settings: Any) -> Any:
    """Build any installed component by name.

    >>> create("box", mu=(0, 1))
    Box(mu=(0.0, 1.0))
    """
    return default_registry().create(name, *args, **settings)


def plugins() -> list[Plugin]:
    """Every installed plugin, working or not."""
    return list(default_registry().plugins)


def check_keys(
    function: Callable[..., Any], name: str, settings: Mapping[str, Any], positional: int = 0
) -> None:
    """Refuse settings that ``function`` does not take, and name those that it lacks."""
    try:
        accepted = inspect.signature(function).parameters
    except ValueError:  # a built-in has no signature to check against
        return
    if not any(p.kind == p.VAR_KEYWORD for p in accepted.values()):
        for key in settings.keys() - accepted:
            raise unknown_name(f"setting of {name}:", key, accepted)
    unfilled = list(accepted.values())[positional:]
    needed = [p.name for p in unfilled if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    if absent := [key for key in needed if key not in settings]:
        raise InputError(f"{name} needs {' and '.join(absent)}. It takes: {', '.join(accepted)}.")


class _KernelPlugin:
    @staticmethod
    @hooks.hookimpl
    def leastfav_register(registry: Registrar) -> None:
        registry.add("ball", Ball)
        registry.add("box", Box)
        registry.add("finite_set", FiniteSet)
        registry.add("linear_model", LinearModel)
        registry.add("parallel_model", ParallelModel)
        registry.add("prediction", Prediction)
        registry.add("state", State)


def _call_hooks(plugin: object, name: str, registrar: Registrar) -> None:
    # A manager of its own, so that nothing that this plugin does can reach another's hooks.
    manager = pluggy.PluginManager("leastfav")
    manager.add_hookspecs(hooks)
    manager.register(plugin, name)
    manager.check_pending()
    if not manager.hook.leastfav_register.get_hookimpls():
        near = [key for key in dir(plugin) if key.startswith("leastfav_") or "regist" in key]
        raise PluginError(
            "it has no function leastfav_register marked with @leastfav.hookimpl"
            + (f" (found: {', '.join(near)})" if near else "")
        )
    manager.hook.leastfav_register(registry=registrar)


def _distribution(point: EntryPoint) -> str:
    return "(unknown)" if point.dist is None else f"{point.dist.name} {point.dist.version}"


def _import(point: EntryPoint) -> object:
    if point.dist is not None and point.dist.name != "leastfav":
        from packaging.requirements import Requirement

        kernel = version("leastfav")
        for wanted in map(Requirement, point.dist.requires or ()):
            applies = wanted.marker is None or wanted.marker.evaluate({"extra": ""})
            if wanted.name.lower() == "leastfav" and applies and kernel not in wanted.specifier:
                raise PluginError(
                    f"it was written for {wanted}, but this is leastfav {kernel}. "
                    f"Install a release of {point.dist.name} that supports it"
                )
    return point.load()


def _clash(owners: list[Component]) -> str:
    claimants = " and ".join(f"{c.plugin} ({c.distribution})" for c in owners)
    choices = " or ".join(repr(f"{c.plugin}:{c.name}") for c in owners)
    return (
        f"The name {owners[0].name!r} is claimed by {claimants}. "
        f"Ask for {choices}, or block a plugin with LEASTFAV_BLOCK."
    )
