import numpy as np
import pytest
import scipy.stats
from leastfav_cramer_von_mises.exams import EXAMS

import leastfav as lf


@lf.testing.parametrize_with_laws(EXAMS)
def test_laws(law):
    law()


def test_value_is_the_statistic_of_the_mixture():
    y = np.array([0.3, -1.2, 0.8, 2.1, 0.1])
    nodes, prior = np.array([[0.0, 1.0], [1.0, 2.0]]), [0.25, 0.75]

    def mixture(x):
        return 0.25 * scipy.stats.norm.cdf(x) + 0.75 * scipy.stats.norm.cdf(x, 1, 2)

    value = lf.create("cramer_von_mises").value(lf.testing.Normal(), y, nodes, prior)
    assert value == pytest.approx(scipy.stats.cramervonmises(y, mixture).statistic)
