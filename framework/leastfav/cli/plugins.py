"""List the plugins, their components, and any that failed to load."""

import argparse
import textwrap

from leastfav.registry.components import Plugin
from leastfav.registry.discovery import default_registry
from leastfav.results.display import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(arguments: argparse.Namespace) -> int:
    registry = default_registry()
    rows = [(plugin.name, plugin.distribution, _offers(plugin)) for plugin in registry.plugins]
    print(format_table(rows, ["plugin", "distribution", "components"]))
    for clash in registry.clashes:
        print(f"\n{clash}")
    return 0


def _offers(plugin: Plugin) -> str:
    if plugin.blocked:
        return "blocked by LEASTFAV_BLOCK"
    if plugin.error:
        return f"FAILED: {plugin.error}"
    names: dict[str, list[str]] = {}
    for component in plugin.components:
        names.setdefault(component.kind, []).append(component.name)
    return "\n".join(
        textwrap.fill(f"{kind}: {', '.join(listed)}", 66, subsequent_indent="  ")
        for kind, listed in names.items()
    )
