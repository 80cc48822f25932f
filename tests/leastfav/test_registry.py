import subprocess
import sys
import textwrap

import pytest

import leastfav as lf
from leastfav.cli import main

REGISTER = "import leastfav as lf\n@lf.hookimpl\ndef leastfav_register(registry):\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a distribution with one entry point on the path."""
    monkeypatch.syspath_prepend(tmp_path)

    def install(name, source, entry_point=None):
        info = tmp_path / f"{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[leastfav]\n{entry_point or name} = {name}\n")
        (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.delitem(sys.modules, name, raising=False)
        monkeypatch.syspath_prepend(tmp_path)

    lf.default_registry.cache_clear()
    yield install
    lf.default_registry.cache_clear()


def test_every_bundled_plugin_loads_through_its_entry_point():
    plugins = {plugin.name: plugin for plugin in lf.plugins()}
    assert {"conformity", "likelihood", "edf", "sample_mean", "models", "baselines"} <= set(plugins)
    assert [plugin for plugin in plugins.values() if plugin.error] == []
    assert lf.default_registry().clashes == []
    assert lf.create("likelihood", ratio=0.5).ratio == 0.5


@pytest.mark.parametrize("blocked", ["likelihood", "edf", "sample_mean"])
def test_each_index_can_be_blocked_alone(blocked, install, monkeypatch):
    monkeypatch.setenv("LEASTFAV_BLOCK", blocked)
    for name in {"likelihood", "edf", "sample_mean"} - {blocked}:
        assert isinstance(lf.create(name), lf.ConformityIndex)
    with pytest.raises(lf.InputError, match=f"{blocked!r} is blocked"):
        lf.create(blocked)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_module", "no_such_module"),
        ("raise SystemExit('gone')", "gone"),
        (REGISTER + "    registry.add('half', dict)\n    1 / 0", "ZeroDivisionError"),
        (REGISTER.replace("register(", "regster(") + "    pass", "leastfav_regster"),
        (REGISTER.replace("(registry)", "(catalog)") + "    pass", "catalog"),
        ("def leastfav_register(registry): pass", "hookimpl"),
        (REGISTER + "    registry.add(dict, 'half')", "a name"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_nothing(source, cause, install, capsys):
    install("a_broken", source)
    assert main(["plugins"]) == 0
    line = next(line for line in capsys.readouterr().out.splitlines() if "a_broken" in line)
    assert "FAILED" in line
    assert cause in next(plugin.error for plugin in lf.plugins() if plugin.name == "a_broken")
    assert lf.create("edf").confidence == 0.95
    with pytest.raises(lf.InputError, match="'a_broken' is broken"):
        lf.create("half")


def test_rival_claims_name_both_owners(install, capsys):
    install("one", REGISTER + "    registry.add('thing', dict)", entry_point="same")
    install("two", REGISTER + "    registry.add('edf', lambda: 2)", entry_point="same")
    with pytest.raises(lf.PluginError, match=r"edf \(leastfav .*same \(two 1.0\)"):
        lf.create("edf")
    assert (lf.create("same:edf"), lf.create("thing"), lf.create("edf:edf").confidence) == (
        2,
        {},
        0.95,
    )
    main(["plugins"])
    assert "'edf' is claimed by" in capsys.readouterr().out


def test_misspellings_suggest_the_right_name(capsys):
    with pytest.raises(lf.InputError, match="Did you mean 'likelihood'"):
        lf.create("Likelyhood")
    with pytest.raises(lf.InputError, match="Did you mean 'ratio'"):
        lf.create("likelihood", ration=0.5)
    assert main(["demo", "nil"]) == 2
    assert "Did you mean 'nile'" in capsys.readouterr().err


def test_listing_the_plugins_imports_nothing_heavy():
    script = """
        import sys, leastfav
        leastfav.plugins()
        heavy = "cvxpy hypothesis matplotlib mosek numba ot pandas scipy sklearn statsmodels"
        print(*set(heavy.split()) & set(sys.modules))
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == []
