"""The extended Kalman filter of the conformity paper's comparison, which gives no details of it."""

import numpy as np


def extended_kalman(y, box, noise_std, initial_cov, passes=4):
    """(a, b) of X[t] = a X[t − 1] + b V[t], seen in noise.

    The filter's state is (X, a), where a starts with the mean and variance of its range. b starts
    in the middle of its range, and after each pass is matched to the size of the residuals.
    """
    (a_start, b), a_spread = (box.lower + box.upper) / 2, (box.upper - box.lower)[0] ** 2 / 12
    for _ in range(passes):
        x, a, xx, xa, aa, excess = 0.0, float(a_start), initial_cov, 0.0, float(a_spread), 0.0
        for observed in y.tolist():
            residual, variance = observed - x, xx + noise_std**2
            excess += (residual**2 - variance) / len(y)
            x, a = x + xx * residual / variance, a + xa * residual / variance
            xx, xa, aa = xx - xx**2 / variance, xa - xx * xa / variance, aa - xa**2 / variance
            x, xx, xa = a * x, a * a * xx + 2 * a * x * xa + x * x * aa + b * b, a * xa + x * aa
        b = max(b * b + excess, 0.0) ** 0.5
    return np.array([a, b])
