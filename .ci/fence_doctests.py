"""Show the doctests of docstrings as code in the manual's API page."""

import re

import griffe


class FenceDoctests(griffe.Extension):
    def on_instance(self, *, obj, **kwargs):
        if obj.docstring:
            fenced = re.sub(r"(?m)^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", obj.docstring.value)
            obj.docstring.value = fenced
