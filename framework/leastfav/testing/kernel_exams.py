"""What `leastfav check` tests for the kernel's own components."""

from leastfav.core.linear import LinearModel
from leastfav.core.sets import Ball, Box, FiniteSet
from leastfav.testing.model_exam import ModelExam
from leastfav.testing.normal import Normal
from leastfav.testing.set_exam import SetExam
from leastfav.toolkit.parallel.model import ParallelModel

_BOX = Box(a=(-1, 1), b=(1e-6, 1e6, "log"), c=(1e8, 1e8))

EXAMS = [
    ModelExam(LinearModel([[1, 2], [2, 4]])),
    ModelExam(ParallelModel(Normal(), 1, batches=2), Box(mu=(-1, 1), sigma=(0.5, 2))),
    SetExam(_BOX, outside=[[0, 0, 1e8], [1.001, 1, 1e8], [0, 1, 1e8 + 1]]),
    SetExam(_BOX.grid(3), outside=[[0.5, 1, 1e8]]),
    SetExam(FiniteSet(a=[0, 0, 1], b=[5, 5, 7]), outside=[[0, 7]]),
    SetExam(Ball(1e-3, center=[1e8, 0, 0]), outside=[[1e8, 8e-4, 8e-4]]),
    SetExam(Ball(0), outside=[[1e-9]], name="Ball of radius 0"),
]
