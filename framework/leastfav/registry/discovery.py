"""Find plugins, keep their failures apart, and build components by name."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import EntryPoint, entry_points, version
from typing import Any

import attrs
import pluggy

from leastfav.inputs.errors import InputError, PluginError, unknown_name
from leastfav.registry import hooks
from leastfav.registry.components import Component, Plugin, Registrar


@attrs.define
class Registry:
    """Plugins and their components."""

    plugins: list[Plugin] = attrs.field(factory=list, init=False)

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
            relay = _call_hooks(load(), name, registrar)
            plugin = Plugin(name, distribution, tuple(registrar.components), hooks=relay)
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
    named = [p for p in accepted.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    filled = [p for p in named[:positional] if p.kind != p.KEYWORD_ONLY]
    needed = [p.name for p in named if p.default is p.empty and p not in filled]
    if absent := [key for key in needed if key not in settings]:
        raise InputError(f"{name} needs {' and '.join(absent)}. It takes: {', '.join(accepted)}.")


def _call_hooks(plugin: object, name: str, registrar: Registrar) -> pluggy.HookRelay:
    if isinstance(plugin, type) and inspect.isfunction(
        inspect.getattr_static(plugin, "leastfav_register", None)
    ):
        raise PluginError(
            f"its entry point names the class {plugin.__name__}. Name a module, or an instance"
        )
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
    return manager.hook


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
