"""The shape of the source. `lint-imports` checks the direction of the layers."""

import graphlib
import subprocess
import sys
from pathlib import Path

import grimp

import leastfav as lf

ROOT = Path(__file__).parent.parent
PACKAGES = [path.parent for path in ROOT.glob("*/leastfav*/__init__.py")]


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph(*(package.name for package in PACKAGES), cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def test_the_kernel_is_small():
    core = (ROOT / "framework/leastfav/core").glob("*.py")
    assert sum(len(path.read_text("utf-8").splitlines()) for path in core) < 2000
    assert len({*dir(lf), "testing"}) <= 70


def test_no_folder_is_crowded():
    folders = {path.parent for package in PACKAGES for path in package.rglob("*.py")}
    assert [folder for folder in folders if len(list(folder.glob("*.py"))) > 16] == []


def test_listing_the_plugins_loads_nothing_heavy():
    script = (
        "import sys; before = set(sys.modules); import leastfav; leastfav.plugins()\n"
        "print(*(name for name, module in sys.modules.items()"
        " if name not in before and getattr(module, '__file__', None)))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    libraries = {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names
    assert {name for name in libraries if not name.startswith(("leastfav", "_"))} == {
        "attr",
        "attrs",
        "numpy",
        "pluggy",
    }
    assert not {f"leastfav.{name}" for name in ("plots", "problems", "studies", "testing")} & {
        *loaded
    }
