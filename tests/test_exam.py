"""Every bundled component takes the exam that it offers to `leastfav check`, at a low effort."""

import pytest

import leastfav as lf
from leastfav.testing.discovery import exams_of, is_examinable, listed_exams

BUNDLED = [c for c in lf.default_registry().components if c.distribution.split()[0] == "leastfav"]
PACKAGES = sorted({c.factory.__module__.partition(".")[0] for c in filter(is_examinable, BUNDLED)})
EXAMS = [exam for package in PACKAGES for exam in listed_exams(package)]


def test_every_plugin_loads():
    assert {plugin.name: plugin.error for plugin in lf.plugins() if plugin.error} == {}


@pytest.mark.parametrize("component", list(filter(is_examinable, BUNDLED)), ids=lambda c: c.name)
def test_component_has_an_exam(component):
    assert set(exams_of(component)) <= set(EXAMS)


@lf.testing.parametrize_with_laws(exam.varied(effort=0.05) for exam in EXAMS)
def test_law(law):
    law()
