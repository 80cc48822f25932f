"""The plots that need the estimator and the sample as well as a result."""

from leastfav_conformity.plots.figures import plot_edf, plot_prior

__all__ = ["plot_edf", "plot_prior"]
