"""Newton systems whose operator on an n × m matrix is a short sum of Kronecker products."""

import math
from collections.abc import Callable

import attrs
import numpy as np

import leastfav as lf
from leastfav_wasserstein.solver.matrices import adjoint, flattened, shaped_like, solve_each

Operator = Callable[[lf.Array], lf.Array]


@attrs.frozen(eq=False)
class KroneckerSum:
    """The symmetric operator X ↦ Σ leftₖ·X·rightₖ + Σ crossedₖ·X'·crossedₚ, for p = partnerₖ."""

    left: lf.Array
    right: lf.Array
    crossed: lf.Array
    partner: list[int]

    def __call__(self, x: lf.Array) -> lf.Array:
        image, mirror = np.zeros_like(x), adjoint(x)
        for left, right in zip(self.left, self.right, strict=True):
            image += left @ x @ right
        for before, p in zip(self.crossed, self.partner, strict=True):
            after = self.crossed[p]
            image += before @ mirror @ after if len(x) < len(mirror) else before @ (mirror @ after)
        return image

    def in_bases(self, u: lf.Array, v: lf.Array) -> "KroneckerSum":
        """The same quadratic form in Z, where X = UZV'."""
        parts = (
            adjoint(u) @ self.left @ u,
            adjoint(v) @ self.right @ v,
            adjoint(u) @ self.crossed @ v,
        )
        return KroneckerSum(*parts, self.partner)

    def fill(self, matrix: lf.Array) -> None:
        """Write the operator on `flattened` matrices into ``matrix``, a few rows of X at a time."""
        n, m = self.crossed.shape[-2:]
        after, height = self.crossed[self.partner], max(1, 2**20 // max(n * m * m, 1))
        for first in range(0, n, height):
            rows = np.s_[..., first : first + height, :]
            # Both are indexed by the entry (i, j) of the image, and then by the entry of X.
            linear = _outer_sum(self.left[rows].conj(), self.right).swapaxes(-3, -2)
            mirrored = _outer_sum(self.crossed[rows], after).swapaxes(-3, -1)
            if np.iscomplexobj(after):
                block = np.empty((*linear.shape[:-2], 2, n, m), complex)
                np.add(linear, mirrored, out=block[..., 0, :, :])
                np.multiply(1j, linear - mirrored, out=block[..., 1, :, :])
            else:
                block = np.add(linear, mirrored, order="C")
            width = matrix.shape[-1] // n
            part = matrix[..., first * width : (first + height) * width, :]
            part[...] = block.view(float).reshape(part.shape)

    def invert_pairs(self) -> Operator:
        """The inverse of the 2 × 2 blocks that tie each Xᵢⱼ to itself and to Xⱼᵢ."""
        r, after = min(self.crossed.shape[1:]), self.crossed[self.partner]
        own = _diagonals(self.left).real.T @ _diagonals(self.right).real
        mirrored = _diagonals(self.crossed).T @ _diagonals(after)
        # Only a real entry is its own conjugate. The floors keep rounding from cancelling what is
        # positive.
        if np.isrealobj(after):
            own = np.maximum(own + (self.crossed * after).sum(axis=0), 1e-12 * own)
            mirrored += (self.left[:, :r, :r] * self.right[:, :r, :r]).sum(axis=0)
            np.fill_diagonal(mirrored, 0)
        product = own[:r, :r] * own[:r, :r].T
        mirrored /= np.maximum(np.abs(mirrored) / np.sqrt(product) * (1 + 1e-14), 1)
        determinant = product - np.abs(mirrored) ** 2
        direct, opposite = 1 / own, -mirrored / determinant
        direct[:r, :r] = own[:r, :r].T / determinant

        def invert(vector: lf.Array) -> lf.Array:
            x = shaped_like(after[0], vector)
            result = direct * x
            result[:r, :r] += opposite * adjoint(x[:r, :r])
            return flattened(result)

        return invert


@attrs.frozen(eq=False)
class NewtonSystem:
    """A positive definite system in a matrix X, listed row by row, and then a few scalars.

    ``border`` ties X to each scalar, and ``corner`` the scalars to one another. ``bases`` gives
    U and V in which the ``operator`` is near its 2 × 2 blocks.
    """

    operator: KroneckerSum
    border: lf.Array
    corner: lf.Array
    bases: Callable[[], tuple[lf.Array, lf.Array]]

    def solve_directly(self, rhs: lf.Array) -> lf.Array:
        """By a factorisation of the whole matrix."""
        size = (total := rhs.shape[-1]) - len(self.border)
        matrix = np.empty((*rhs.shape, total))
        self.operator.fill(matrix[..., :size, :size])
        matrix[..., size:, :size] = flattened(self.border).swapaxes(0, -2)
        matrix[..., :size, size:] = matrix[..., size:, :size].mT
        matrix[..., size:, size:] = self.corner
        matrix.reshape(*rhs.shape[:-1], -1)[..., :: total + 1] *= 1 + 1e-14
        return solve_each(matrix, rhs[..., None])[..., 0]

    def solve_iteratively(
        self, rhs: lf.Array, accuracy: float, scale: float, limit: int
    ) -> tuple[lf.Array, bool]:
        """By conjugate gradients, and whether they reached ``accuracy`` within ``limit`` steps."""
        count, like = len(self.border), self.border[0]
        u, v = self.bases()
        operator, border = self.operator.in_bases(u, v), flattened(adjoint(u) @ self.border @ v)
        invert_pairs = operator.invert_pairs()

        def apply(vector: lf.Array) -> lf.Array:
            z, scalars = vector[:-count], vector[-count:]
            image = flattened(operator(shaped_like(like, z))) + scalars @ border
            return np.concatenate([image, border @ z + self.corner @ scalars])

        # Each scalar moves together with the X that offsets it, which nearly decouples the two.
        offsets = np.hstack([[-invert_pairs(row) for row in border], np.eye(count)])
        coarse = np.linalg.solve(offsets @ np.transpose([apply(row) for row in offsets]), offsets)

        def precondition(vector: lf.Array) -> lf.Array:
            result = np.asarray((coarse @ vector) @ offsets)
            result[:-count] += invert_pairs(vector[:-count])
            return result

        def transformed(left: lf.Array, vector: lf.Array, right: lf.Array) -> lf.Array:
            matrix = left @ shaped_like(like, vector[:-count]) @ right
            return np.append(flattened(matrix), vector[-count:])

        rhs = transformed(adjoint(u), rhs, v)
        found, reached = _conjugate_gradients(apply, precondition, rhs, accuracy, scale, limit)
        return transformed(u, found, adjoint(v)), reached


def _conjugate_gradients(
    apply: Operator,
    precondition: Operator,
    rhs: lf.Array,
    accuracy: float,
    scale: float,
    limit: int,
) -> tuple[lf.Array, bool]:
    """Stop when the residual's energy is ``accuracy``² of the solution's, or of ``scale``."""
    solution, residual, direction = np.zeros_like(rhs), rhs.copy(), np.zeros_like(rhs)
    energy, previous = 0.0, math.inf
    for _ in range(limit):
        preconditioned = precondition(residual)
        remaining = float(residual @ preconditioned)
        if remaining <= accuracy**2 * min(energy, scale):
            return solution, True
        direction = preconditioned + remaining / previous * direction
        image = apply(direction)
        if not (curvature := float(direction @ image)) > 0:
            break
        length, previous = remaining / curvature, remaining
        solution += length * direction
        residual -= length * image
        energy += length * remaining
    return solution, False


def _outer_sum(first: lf.Array, second: lf.Array) -> lf.Array:
    ours, theirs = (part.reshape(*part.shape[:-2], -1).swapaxes(0, -2) for part in (first, second))
    return (ours.mT @ theirs).reshape(*first.shape[1:], *second.shape[-2:])


def _diagonals(stack: lf.Array) -> lf.Array:
    return stack.diagonal(axis1=1, axis2=2)
