"""The 27 nonlinear regressions of NIST's Statistical Reference Datasets.

The data are not shipped. `read` takes one of NIST's own files, from the folder that the
environment variable NIST_STRD names.
"""

import os
import re
from pathlib import Path

import numpy as np


def forms(exp=np.exp, sin=np.sin, cos=np.cos, arctan=np.arctan):
    """By name. The elementary functions may be replaced by those of a modelling language."""

    def rise(x, b1, b2):
        return b1 * (1 - exp(-b2 * x))

    def chwirut(x, b1, b2, b3):
        return exp(-b1 * x) / (b2 + b3 * x)

    def lanczos(x, b1, b2, b3, b4, b5, b6):
        return b1 * exp(-b2 * x) + b3 * exp(-b4 * x) + b5 * exp(-b6 * x)

    def gauss(x, b1, b2, b3, b4, b5, b6, b7, b8):
        peaks = b3 * exp(-((x - b4) ** 2) / b5**2) + b6 * exp(-((x - b7) ** 2) / b8**2)
        return b1 * exp(-b2 * x) + peaks

    def cubics(x, b1, b2, b3, b4, b5, b6, b7):
        return (b1 + b2 * x + b3 * x**2 + b4 * x**3) / (1 + b5 * x + b6 * x**2 + b7 * x**3)

    def kirby(x, b1, b2, b3, b4, b5):
        return (b1 + b2 * x + b3 * x**2) / (1 + b4 * x + b5 * x**2)

    def enso(x, b1, b2, b3, b4, b5, b6, b7, b8, b9):
        t = 2 * np.pi * x
        year = b1 + b2 * cos(t / 12) + b3 * sin(t / 12)
        return year + b5 * cos(t / b4) + b6 * sin(t / b4) + b8 * cos(t / b7) + b9 * sin(t / b7)

    return {
        "Misra1a": rise,
        "Misra1b": lambda x, b1, b2: b1 * (1 - (1 + b2 * x / 2) ** -2),
        "Misra1c": lambda x, b1, b2: b1 * (1 - (1 + 2 * b2 * x) ** -0.5),
        "Misra1d": lambda x, b1, b2: b1 * b2 * x / (1 + b2 * x),
        "BoxBOD": rise,
        "DanWood": lambda x, b1, b2: b1 * exp(b2 * np.log(x)),
        "Chwirut1": chwirut,
        "Chwirut2": chwirut,
        "Nelson": lambda x, b1, b2, b3: b1 - b2 * x[0] * exp(-b3 * x[1]),
        "Rat42": lambda x, b1, b2, b3: b1 / (1 + exp(b2 - b3 * x)),
        "MGH10": lambda x, b1, b2, b3: b1 * exp(b2 / (x + b3)),
        "Eckerle4": lambda x, b1, b2, b3: b1 / b2 * exp(-0.5 * ((x - b3) / b2) ** 2),
        "Bennett5": lambda x, b1, b2, b3: b1 * (b2 + x) ** (-1 / b3),
        "MGH09": lambda x, b1, b2, b3, b4: b1 * (x**2 + x * b2) / (x**2 + x * b3 + b4),
        "Roszman1": lambda x, b1, b2, b3, b4: b1 - b2 * x - arctan(b3 / (x - b4)) / np.pi,
        "Rat43": lambda x, b1, b2, b3, b4: b1 / (1 + exp(b2 - b3 * x)) ** (1 / b4),
        "Kirby2": kirby,
        "MGH17": lambda x, b1, b2, b3, b4, b5: b1 + b2 * exp(-x * b4) + b3 * exp(-x * b5),
        **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], lanczos),
        **dict.fromkeys(["Thurber", "Hahn1"], cubics),
        **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], gauss),
        "ENSO": enso,
    }


def read(name):
    """x, y, the certified parameters and the residual standard deviation."""
    text = (Path(os.environ["NIST_STRD"]) / f"{name}.dat").read_text()
    certified = [float(row.split()[2]) for row in re.findall(r"^\s+b\d =(.*)", text, re.M)]
    deviation = float(re.search(r"Residual Standard Deviation:(.*)", text)[1])
    y, *x = np.loadtxt(text.splitlines()[60:]).T
    return np.squeeze(x), np.log(y) if name == "Nelson" else y, np.array(certified), deviation
