import sys

import pytest

import leastfav as lf
from leastfav.cli import main
from leastfav.testing.discovery import find_exams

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


def test_an_entry_point_that_names_a_class_is_told_what_to_name():
    class Hooks:
        @lf.hookimpl
        def leastfav_register(self, registry):
            registry.add("thing", dict)

    registry = lf.toolkit.Registry()
    assert "Name a module, or an instance" in registry.register("by_class", Hooks).error
    assert registry.register("by_instance", Hooks()).error is None


def test_a_factory_may_take_any_number_of_arguments():
    class Hooks:
        @staticmethod
        @lf.hookimpl
        def leastfav_register(registry):
            registry.add("total", lambda *terms, scale: scale * sum(terms))

    (registry := lf.toolkit.Registry()).register("mine", Hooks)
    assert (registry.create("total", scale=2), registry.create("total", 1, 2, scale=2)) == (0, 6)
    with pytest.raises(lf.InputError, match="needs scale"):
        registry.create("total", 1, 2, 3)


@pytest.mark.parametrize("plugin", [p.name for p in lf.plugins() if "leastfav " in p.distribution])
def test_a_plugins_exams_need_no_other_package(plugin, install, monkeypatch):
    def package(name):
        return {c.factory.__module__.partition(".")[0] for c in known[name].components}

    known = {plugin.name: plugin for plugin in lf.plugins()}
    others = [name for name in known if name != "kernel" and package(name) != package(plugin)]
    monkeypatch.setenv("LEASTFAV_BLOCK", ",".join(others))
    lf.default_registry.cache_clear()
    for name in package(plugin):
        monkeypatch.delitem(sys.modules, f"{name}.exams", raising=False)
    assert find_exams(plugin, {})[1] == []
