"""Newton systems whose operator on an n × m matrix is a short sum of Kronecker products."""

import math
from collections.abc import Callable

import attrs
import numpy as np

import leastfav as lf

Operator = Callable[[lf.Array], lf.Array]


@attrs.frozen(eq=False)
class KroneckerSum:
    """The symmetric operator X ↦ Σ leftₖ·X·rightₖ + Σ crossedₖ·X'·crossedₚ, for p = partnerₖ."""

    left: lf.Array
    right: lf.Array
    crossed: lf.Array
    partner: list[int]

    def __call__(self, x: lf.Array) -> lf.Array:
        image = np.zeros_like(x)
        for left, right in zip(self.left, self.right, strict=True):
            image += left @ x @ right
        for before, p in zip(self.crossed, self.partner, strict=True):
            after = self.crossed[p]
            image += before @ x.T @ after if len(x) < len(x.T) else before @ (x.T @ after)
        return image

    def in_bases(self, u: lf.Array, v: lf.Array) -> "KroneckerSum":
        """The same quadratic form in Z, where X = UZV'."""
        parts = u.T @ self.left @ u, v.T @ self.right @ v, u.T @ self.crossed @ v
        return KroneckerSum(*parts, self.partner)

    def fill(self, matrix: lf.Array) -> None:
        """Write the operator on row-major vectors into ``matrix``, a few rows of X at a time."""
        _, n, m = self.crossed.shape
        after, height = self.crossed[self.partner], max(1, 2**20 // max(n * m * m, 1))
        for first in range(0, n, height):
            rows = slice(first, first + height)
            block = _outer_sum(self.left[:, rows], self.right).transpose(0, 2, 1, 3)
            block += _outer_sum(self.crossed[:, rows], after).transpose(0, 3, 2, 1)
            matrix[first * m : (first + height) * m] = block.reshape(len(block) * m, n * m)

    def invert_pairs(self) -> Operator:
        """The inverse of the 2 × 2 blocks that tie each Xᵢⱼ to itself and to Xⱼᵢ."""
        r, after = min(self.crossed.shape[1:]), self.crossed[self.partner]
        own = _diagonals(self.left).T @ _diagonals(self.right)
        # The floors keep rounding from cancelling what is positive.
        own = np.maximum(own + (self.crossed * after).sum(axis=0), 1e-12 * own)
        mirrored = _diagonals(self.crossed).T @ _diagonals(after)
        mirrored += (self.left[:, :r, :r] * self.right[:, :r, :r]).sum(axis=0)
        np.fill_diagonal(mirrored, 0)
        product = own[:r, :r] * own[:r, :r].T
        limit = np.sqrt(product) * (1 - 1e-14)
        mirrored = mirrored.clip(-limit, limit)
        determinant = product - mirrored**2
        direct, opposite = 1 / own, -mirrored / determinant
        direct[:r, :r] = own[:r, :r].T / determinant

        def invert(vector: lf.Array) -> lf.Array:
            x = vector.reshape(own.shape)
            result = direct * x
            result[:r, :r] += opposite * x[:r, :r].T
            return np.ravel(result)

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
        size = len(rhs) - len(self.corner)
        matrix = np.empty((len(rhs), len(rhs)))
        self.operator.fill(matrix[:size, :size])
        matrix[size:, :size] = self.border.reshape(len(self.corner), size)
        matrix[:size, size:] = matrix[size:, :size].T
        matrix[size:, size:] = self.corner
        matrix.flat[:: len(rhs) + 1] *= 1 + 1e-14
        return np.asarray(np.linalg.solve(matrix, rhs))

    def solve_iteratively(
        self, rhs: lf.Array, accuracy: float, scale: float, limit: int
    ) -> tuple[lf.Array, bool]:
        """By conjugate gradients, and whether they reached ``accuracy`` within ``limit`` steps."""
        count, n, m = self.border.shape
        u, v = self.bases()
        operator, border = self.operator.in_bases(u, v), (u.T @ self.border @ v).reshape(count, -1)
        invert_pairs = operator.invert_pairs()

        def apply(vector: lf.Array) -> lf.Array:
            z, scalars = vector[:-count], vector[-count:]
            image = operator(z.reshape(n, m)).ravel() + scalars @ border
            return np.concatenate([image, border @ z + self.corner @ scalars])

        # Each scalar moves together with the X that offsets it, which nearly decouples the two.
        offsets = np.hstack([[-invert_pairs(row) for row in border], np.eye(count)])
        coarse = np.linalg.solve(offsets @ np.transpose([apply(row) for row in offsets]), offsets)

        def precondition(vector: lf.Array) -> lf.Array:
            result = np.asarray((coarse @ vector) @ offsets)
            result[:-count] += invert_pairs(vector[:-count])
            return result

        rhs = np.append(u.T @ rhs[:-count].reshape(n, m) @ v, rhs[-count:])
        found, reached = _conjugate_gradients(apply, precondition, rhs, accuracy, scale, limit)
        return np.append(u @ found[:-count].reshape(n, m) @ v.T, found[-count:]), reached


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
    flat = first.reshape(len(first), -1).T @ second.reshape(len(second), -1)
    return flat.reshape(*first.shape[1:], *second.shape[1:])


def _diagonals(stack: lf.Array) -> lf.Array:
    return stack.diagonal(axis1=1, axis2=2)
