"""The least-squares coefficients of a linear model, as a vector in noise."""

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_shrinkage.arrays import EPSILON, least_squares_weights
from leastfav_shrinkage.bounds import Bounds
from leastfav_shrinkage.noise import NoiseModel, VectorNoise


@attrs.frozen(eq=False, init=False)
class RegressionNoise(NoiseModel):
    """y = Hθ + w, reduced to H⁺y = θ + H⁺w. ``noise`` describes w."""

    noise: VectorNoise
    weights: lf.Array = attrs.field(repr=False)
    rows: lf.checks.Axis = attrs.field(repr=False)

    def __init__(self, model: lf.LinearModel, noise: VectorNoise | None) -> None:
        model.require_plain("Shrinkage")
        rows = model.observation_dim
        example = f"ConditionallyGaussian(dim={rows}, min_eigenvalue=1, max_eigenvalue=1)"
        lf.checks.instance_of(noise, "With a LinearModel, noise", VectorNoise, example)
        assert noise is not None
        if noise.dim != rows:
            raise lf.InputError(
                f"noise has dim {noise.dim}, but it must have one coordinate for each of the "
                f"{rows} rows of the model's matrix."
            )
        axis = lf.checks.Axis(noise.entry_labels() | {"matrix": model.labels["matrix"].index})
        matrix = axis.arrange("matrix", model.matrix, 0)
        remedy = "Drop the columns that depend on others, or add rows."
        self.__attrs_init__(noise, least_squares_weights(matrix, "The matrix", remedy), axis)

    @property
    def dim(self) -> int:
        return len(self.weights)

    @property
    def observation_dim(self) -> int:
        return self.noise.dim

    @property
    def assumption(self) -> str:
        return self.noise.assumption

    def bounds(self, span: lf.Array) -> Bounds:
        return self.noise.bounds_through(self.weights, span)

    def known_cov(self) -> lf.Array | None:
        if (cov := self.noise.known_cov()) is None:
            return None
        root = np.sqrt(cov) if cov.ndim == 1 else toolkit.square_root(cov)
        factor = self.weights * root if cov.ndim == 1 else self.weights @ root
        # What rounding leaves of the noise in an exact coefficient is no noise.
        rounding = 256 * EPSILON * np.abs(root).max() * np.linalg.norm(self.weights, axis=1)
        factor[np.linalg.norm(factor, axis=1) <= rounding] = 0
        return np.asarray(factor @ factor.T)

    def entry_labels(self) -> dict[str, lf.checks.Names]:
        return dict(self.rows.arguments)

    def unshrunk(self, observations: lf.Array) -> lf.Array:
        return np.asarray(observations @ self.weights.T)
