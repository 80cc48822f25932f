"""Simulation studies: real errors beside claimed bounds."""

from leastfav.studies.designs import Design
from leastfav.studies.running import study
from leastfav.studies.table import Average, Study, StudyRow

__all__ = ["Average", "Design", "Study", "StudyRow", "study"]
