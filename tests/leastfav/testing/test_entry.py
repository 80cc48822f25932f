"""How the kit is reached: by import, and through pytest."""

import subprocess
import sys

LAWS = """
import leastfav as lf

class Everything(lf.Box):
    def contains(self, member):
        return True

@lf.testing.parametrize_with_laws([
    lf.testing.SetExam(lf.Ball(1), effort=0.1),
    lf.testing.SetExam(Everything(a=(0, 1)), outside=[[2]], effort=0.1),
])
def test_laws(law):
    law()
"""


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd)


def test_hypothesis_loads_with_the_kit_and_not_before():
    script = """
import sys, leastfav as lf, leastfav.cli.check, leastfav.cli.new
lf.plugins()
print('hypothesis' in sys.modules)
lf.testing.check_model
print('hypothesis' in sys.modules, 'pytest' in sys.modules)
"""
    assert python("-c", script).stdout.split() == ["False", "True", "False"]


def test_a_missing_extra_gives_the_install_command():
    script = """
import sys; sys.modules['hypothesis'] = None
from leastfav.cli import main; sys.exit(main(['check', 'ball']))
"""
    done = python("-c", script)
    assert done.returncode == 5
    assert 'pip install ".[testing]"' in done.stderr


def test_pytest_gets_one_named_case_for_each_law(tmp_path):
    (tmp_path / "test_mine.py").write_text(LAWS)
    output = python("-m", "pytest", "-v", "-rs", cwd=tmp_path).stdout
    assert "test_laws[Ball-samples_are_members] PASSED" in output
    assert "test_laws[Ball-outsiders_are_rejected] SKIPPED" in output
    assert "no points were given as outside" in output
    assert "test_laws[Everything-outsiders_are_rejected] FAILED" in output
    assert "point = [2]" in output
