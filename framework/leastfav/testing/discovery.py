"""From the target of ``leastfav check`` to its exams."""

import runpy
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from leastfav.core.estimators import Estimator
from leastfav.core.indices import ConformityIndex
from leastfav.core.models import Model
from leastfav.core.sets import UncertaintySet
from leastfav.inputs.errors import InputError, PluginError, unknown_name
from leastfav.registry.components import Component, Plugin
from leastfav.registry.discovery import default_registry
from leastfav.testing.estimator_exam import EstimatorExam
from leastfav.testing.exam import Exam
from leastfav.testing.index_exam import IndexExam
from leastfav.testing.model_exam import ModelExam
from leastfav.testing.set_exam import SetExam

_ANNOUNCE = "To give it one of its own, return that from the hook leastfav_exams."
_EXAMS: dict[type, type[Exam]] = {
    Model: ModelExam,
    UncertaintySet: SetExam,
    ConformityIndex: IndexExam,
    Estimator: EstimatorExam,
}


def find_exams(target: str, given: Mapping[str, Any]) -> tuple[list[Exam], list[str]]:
    """The exams for ``target``, and a sentence for each of its components that has none.

    ``given`` holds settings for the exam of a bare object, with None for those left out.
    """
    registry = default_registry()
    if plugins := [plugin for plugin in registry.plugins if plugin.name == target]:
        components = [component for plugin in plugins for component in plugin.components]
        exams = [exam for plugin in plugins for exam in exams_of(plugin)]
    elif any(target in (c.name, f"{c.plugin}:{c.name}") for c in registry.components):
        components = [registry.find(target)]
        owner = next(plugin for plugin in registry.plugins if components[0] in plugin.components)
        exams = [exam for exam in exams_of(owner) if is_about(exam, components[0])]
    else:
        return _as_exams(_load(target), target, given), []
    _refuse_unused(given, f"{target} has exams of its own")
    unexamined = []
    for component in filter(is_examinable, components):
        if not any(is_about(exam, component) for exam in exams):
            try:
                exams += _as_exams(component.factory, component.name, {})
                print(f"{component.name} takes the default exam. {_ANNOUNCE}", end="\n\n")
            except InputError:
                unexamined.append(f"{component.name} has no exam. {_ANNOUNCE}")
    if not (exams or unexamined):
        raise InputError(f"{target} offers no class of model, set, index or estimator to check.")
    return exams, unexamined


def exams_of(plugin: Plugin) -> list[Exam]:
    """All that the plugin announces."""
    if plugin.error or plugin.blocked:
        cause = plugin.error or "it is blocked by LEASTFAV_BLOCK"
        raise PluginError(f"The plugin {plugin.name!r} did not load: {cause}.")
    try:
        announced = plugin.announced("leastfav_exams")
    except Exception as error:
        raise PluginError(f"leastfav_exams of {plugin.name!r} raised {error!r}") from error
    return [exam for item in announced for exam in _as_exams(item, plugin.name, {})]


def is_about(exam: Exam, component: Component) -> bool:
    return isinstance(component.factory, type) and isinstance(exam.subject, component.factory)


def is_examinable(component: Component) -> bool:
    return isinstance(component.factory, type) and issubclass(component.factory, tuple(_EXAMS))


def _chosen(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _refuse_unused(given: Mapping[str, Any], reason: str) -> None:
    if _chosen(given):
        raise InputError(f"--range and --y do not apply, since {reason}. Leave them out.")


def _exists(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except (ImportError, ValueError):
        return False


def _load(target: str) -> Any:
    """The object FILE.py:NAME or MODULE:NAME, where NAME is by default EXAMS."""
    source, _, name = target.rpartition(":")
    if not (source and name.isidentifier()):
        source, name = target, "EXAMS"
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"There is no file {source}. Check the path.")
    # As under `python`, the user's code may import what lies beside it.
    if (folder := str(Path(source if is_file else "_").absolute().parent)) not in sys.path:
        sys.path.append(folder)
    if not (is_file or _exists(source)):
        registry = default_registry()
        known = [p.name for p in registry.plugins] + [c.name for c in registry.components]
        raise unknown_name("plugin, component or module", source, known)
    try:
        namespace = runpy.run_path(source) if is_file else vars(import_module(source))
    except (Exception, SystemExit) as error:
        raise InputError(f"Loading {source} raised {type(error).__name__}: {error}") from error
    if name not in namespace:
        offered = [key for key in namespace if not key.startswith("_")]
        raise InputError(
            f"{unknown_name(f'name in {source}:', name, offered)} "
            f"Give {source}:NAME, or define a list EXAMS."
        )
    return namespace[name]


def _as_exams(found: Any, label: str, given: Mapping[str, Any]) -> list[Exam]:
    """From an exam, a component, a class that needs no arguments, or a list of them."""
    if isinstance(found, Sequence) and not isinstance(found, str) and found:
        return [exam for item in found for exam in _as_exams(item, label, given)]
    if isinstance(found, Exam):
        _refuse_unused(given, f"{label} is an exam already")
        return [found]
    if isinstance(found, type):
        try:
            found = found()
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{label} cannot be built without arguments ({error}). Name an instance of it."
            ) from error
    kind = next((exam for base, exam in _EXAMS.items() if isinstance(found, base)), None)
    if kind is None:
        raise InputError(f"{label} is {found!r}, and not a model, set, index, estimator or exam.")
    if kind is SetExam:
        _refuse_unused(given, f"{label} is a set")
    names = getattr(found, "parameters", ())
    if kind is ModelExam and names and given.get("uncertainty") is None:
        ranges = " ".join(f"--range {name}=LOW,HIGH" for name in names)
        raise InputError(f"Say at which values to test {label}: {ranges}")
    return [kind(found, **_chosen(given))]
