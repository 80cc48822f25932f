"""Every bundled component takes the exam that it offers to `leastfav check`, at a low effort."""

import pytest

import leastfav as lf
from leastfav.testing.discovery import exams_of, is_about, is_examinable

PLUGINS = [plugin for plugin in lf.plugins() if plugin.distribution.split()[0] == "leastfav"]
BUNDLED = [component for plugin in PLUGINS for component in plugin.components]
ANNOUNCED = {plugin.name: exams_of(plugin) for plugin in PLUGINS}
EXAMS = dict.fromkeys(exam for exams in ANNOUNCED.values() for exam in exams)


def test_every_plugin_loads():
    assert {plugin.name: plugin.error for plugin in lf.plugins() if plugin.error} == {}


@pytest.mark.parametrize("component", list(filter(is_examinable, BUNDLED)), ids=lambda c: c.name)
def test_component_has_an_exam(component):
    assert any(is_about(exam, component) for exam in ANNOUNCED[component.plugin])


@lf.testing.parametrize_with_laws(exam.varied(effort=0.05) for exam in EXAMS)
def test_law(law):
    law()
