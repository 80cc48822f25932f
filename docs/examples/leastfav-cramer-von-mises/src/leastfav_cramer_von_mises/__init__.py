"""The Cramér-von Mises conformity index for leastfav."""

import attrs
import numpy as np

import leastfav as lf


def _as_level(value):
    return lf.checks.as_number(value, "level", above=0)


@attrs.frozen
class CramerVonMises(lf.ConformityIndex):
    """Priors whose predicted distribution has a Cramér-von Mises statistic of at most `level`.

    In large samples the true distribution stays below 0.347, 0.461 and 0.743 with the chances
    90%, 95% and 99%.
    """

    needs = (lf.HasCdf,)

    level: float = attrs.field(default=0.461, converter=_as_level)

    def constraint(self, model, y, nodes):
        ordered = np.sort(y[~np.isnan(y)])
        n = len(ordered)
        gaps = model.cdf(ordered, nodes) - (np.arange(n) + 0.5) / n  # one row for each node

        def value_and_gradient(prior):
            gap = prior @ gaps
            return 1 / (12 * n) + gap @ gap, 2 * gaps @ gap

        description = f"a Cramér-von Mises statistic of at most {self.level:g}"
        return lf.Convex(value_and_gradient, at_most=self.level, description=description)

    def value(self, model, y, nodes, prior):
        """The statistic itself, where the default would be its excess over the level."""
        return super().value(model, y, nodes, prior) + self.level


@lf.hookimpl
def leastfav_register(registry):
    registry.add("cramer_von_mises", CramerVonMises)


@lf.hookimpl
def leastfav_exams():
    from .exams import EXAMS  # here, so that only `leastfav check` pays for the import

    return EXAMS
