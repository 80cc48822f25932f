"""Write a new plugin from the templates beside this file."""

import keyword
import re
from importlib.metadata import version
from pathlib import Path
from string import Template

from leastfav.inputs.errors import InputError, unknown_name
from leastfav.registry.discovery import default_registry

KINDS = ("model", "set", "index", "estimator")

_TEMPLATES = Path(__file__).parent / "templates"
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "src/$package/__init__.py": "package.py",
    "src/$package/$kind.py": "$kind/component.py",
    "src/$package/exams.py": "$kind/exams.py",
    "tests/test_$name.py": "test.py",
}
"""Each file of a plugin, and its template."""


def write_plugin(kind: str, name: str, directory: Path) -> Path:
    """Make the folder leastfav-NAME in ``directory``, and return it."""
    if kind not in KINDS:
        raise unknown_name("kind", kind, KINDS)
    words = _words(kind, name)

    def fill(text: str) -> str:
        return Template(text).substitute(words)

    folder = directory / words["distribution"]
    try:
        folder.mkdir(parents=True)
        for path, template in _FILES.items():
            text = (_TEMPLATES / f"{fill(template)}.template").read_text(encoding="utf-8")
            (file := folder / fill(path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(fill(text), encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write {folder}: {error.strerror}. Choose another name or --directory."
        ) from error
    return folder


def _words(kind: str, given: str) -> dict[str, str]:
    """What stands for each $word in the templates."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", given)
    name = re.sub(r"^leastfav_", "", spaced.lower().replace("-", "_"))
    title = name.title().replace("_", "")
    if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name) or keyword.iskeyword(title):
        raise InputError(
            f"The name {given!r} cannot name a package and a class. Use ASCII letters, digits and "
            "single hyphens, and start with a letter, as in anderson-darling."
        )
    for plugin in default_registry().plugins:
        if name in (plugin.name, *(component.name for component in plugin.components)):
            raise InputError(
                f"The name {name!r} is taken by {plugin.distribution}. Choose another."
            )
    major, minor = map(int, version("leastfav").split(".")[:2])
    # Before 1.0, any minor release may change the interfaces.
    limit = f"{major + 1}" if major else f"0.{minor + 1}"
    return {
        "kind": kind,
        "name": name,
        "Class": title,
        "package": f"leastfav_{name}",
        "distribution": f"leastfav-{name.replace('_', '-')}",
        "kernel": f">={major}.{minor},<{limit}",
    }
