"""Redraw the pictures of the manual: the Nile demo, and each example that a picture follows."""

import io
import os
import re
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

import leastfav as lf

DOCS = Path(__file__).resolve().parent.parent


def keep(name):
    """Save the current figure with a palette, which makes the file a third of the size."""
    picture = io.BytesIO()
    plt.savefig(picture, dpi=150)
    plt.close()
    colors = Image.open(picture).convert("RGB")
    colors.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        DOCS / name, optimize=True
    )


if __name__ == "__main__":
    scratch = tempfile.TemporaryDirectory()
    os.chdir(scratch.name)  # some examples write files
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    plt.rcParams.update({"figure.constrained_layout.wspace": 0.08})
    lf.default_registry().find("nile", demo=True).factory().plot()
    keep("images/nile.png")
    for page in ("plots.md", "signals.md", "fit.md", "forecast.md"):
        text, namespace = (DOCS / page).read_text(encoding="utf-8"), {}
        for code, name in re.findall(r"```python\n([^`]*)```\n(?:\n!\[.*\]\((.*)\))?", text):
            exec(code, namespace)
            if name:
                keep(name)
