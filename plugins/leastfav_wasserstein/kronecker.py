"""Newton systems whose operator on an n × m matrix is a short sum of Kronecker products."""

import math
from collections.abc import Callable

import attrs
import numpy as np

import leastfav as lf

Operator = Callable[[lf.Array], lf.Array]


@attrs.frozen(eq=False)
class KroneckerSum:
    """The symmetric operator X ↦ Σ left·X·right + Σ before·X'·after, each a stack of matrices."""

    left: lf.Array
    right: lf.Array
    before: lf.Array
    after: lf.Array

    def __call__(self, x: lf.Array) -> lf.Array:
        straight = (self.left @ x @ self.right).sum(axis=0)
        if len(x) < len(x.T):
            return np.asarray(straight + (self.before @ x.T @ self.after).sum(axis=0))
        return np.asarray(straight + (self.before @ (x.T @ self.after)).sum(axis=0))

    def in_bases(self, u: lf.Array, v: lf.Array) -> "KroneckerSum":
        """The same quadratic form in Z, where X = UZV'."""
        return KroneckerSum(
            u.T @ self.left @ u, v.T @ self.right @ v, u.T @ self.before @ v, u.T @ self.after @ v
        )

    def fill(self, matrix: lf.Array) -> None:
        """Write the operator on row-major vectors into ``matrix``."""
        _, n, m = self.before.shape
        entries = matrix.reshape(n, m, n, m, copy=False)
        entries[...] = _outer_sum(self.left, self.right).transpose(0, 2, 1, 3)
        entries += _outer_sum(self.before, self.after).transpose(0, 3, 2, 1)

    def pairs(self) -> tuple[lf.Array, lf.Array]:
        """The entries that tie each Xᵢⱼ to itself, and to Xⱼᵢ."""
        r = min(self.before.shape[1:])
        own = _diagonals(self.left).T @ _diagonals(self.right)
        # The floor keeps rounding from cancelling an entry that is positive.
        own = np.maximum(own + (self.before * self.after).sum(axis=0), 1e-3 * own)
        mirrored = _diagonals(self.before).T @ _diagonals(self.after)
        mirrored += (self.left[:, :r, :r] * self.right[:, :r, :r]).sum(axis=0)
        limit = 0.99 * np.sqrt(own[:r, :r] * own[:r, :r].T)
        np.fill_diagonal(limit, 0)
        return own, np.clip(mirrored, -limit, limit)


@attrs.frozen(eq=False)
class NewtonSystem:
    """A positive definite system in a matrix X and a few scalars.

    Its operator on X is ``smooth`` plus that of Σ ½‖W'(XG' + GX')W‖², with one ``weight`` W and
    one ``normal`` G for each constraint. That second part grows without bound near the solution.
    ``border`` ties X to each scalar, and ``corner`` the scalars to one another.
    """

    smooth: KroneckerSum
    weight: lf.Array
    normal: lf.Array
    border: lf.Array
    corner: lf.Array

    def solve_directly(self, rhs: lf.Array) -> lf.Array:
        """The solution for ``rhs``, which lists X row by row and then the scalars."""
        size = len(rhs) - len(self.corner)
        matrix = np.empty((len(rhs), len(rhs)))
        self._with_constraints(slice(None)).fill(matrix[:size, :size])
        matrix[size:, :size] = self.border.reshape(len(self.corner), size)
        matrix[:size, size:] = matrix[size:, :size].T
        matrix[size:, size:] = self.corner
        matrix.flat[:: len(rhs) + 1] *= 1 + 1e-14
        return np.asarray(np.linalg.solve(matrix, rhs))

    def solve_iteratively(
        self, rhs: lf.Array, accuracy: float, scale: float, limit: int
    ) -> tuple[lf.Array, bool]:
        """Conjugate gradients, and whether they reached ``accuracy`` within ``limit`` steps.

        They run in bases that make the stiffest constraint ½Σ(Zᵢⱼsⱼ + Zⱼᵢsᵢ)², so that a
        preconditioner of 2 × 2 blocks takes it in exactly, however stiff it is.
        """
        count, n, m = self.border.shape
        stiffest = int(np.argmax((self.weight**2).sum(axis=(1, 2))))
        u, s, v = self._bases(stiffest)
        rest = self._with_constraints(np.arange(len(self.weight)) != stiffest).in_bases(u, v)
        border = (u.T @ self.border @ v).reshape(count, -1)
        invert_pairs, r = _pair_inverse(*rest.pairs(), s), len(s)

        def apply(vector: lf.Array) -> lf.Array:
            z, scalars = vector[:-count].reshape(n, m), vector[-count:]
            image, moved = rest(z), z[:, :r] * s
            moved[:r] += moved[:r].T
            image[:, :r] += moved * s
            edge = border @ vector[:-count] + self.corner @ scalars
            return np.concatenate([image.ravel() + scalars @ border, edge])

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

    def _with_constraints(self, chosen: slice | lf.Mask) -> KroneckerSum:
        normal, weight = self.normal[chosen], self.weight[chosen]
        metric = weight @ weight.mT
        pulled = metric @ normal
        added = metric, normal.mT @ pulled, pulled, pulled
        terms = attrs.astuple(self.smooth, recurse=False)
        return KroneckerSum(*map(np.concatenate, zip(terms, added, strict=True)))

    def _bases(self, constraint: int) -> tuple[lf.Array, lf.Array, lf.Array]:
        """Bases that diagonalise a constraint and whiten the mean right factor of ``smooth``."""
        mean_right = np.tensordot(_diagonals(self.smooth.left).sum(axis=1), self.smooth.right, 1)
        whitener = np.linalg.inv(np.linalg.cholesky(mean_right)).T
        weight = self.weight[constraint]
        u, s, vt = np.linalg.svd(weight.T @ self.normal[constraint] @ whitener)
        return np.linalg.solve(weight.T, u), s, whitener @ vt.T


def _pair_inverse(own: lf.Array, mirrored: lf.Array, s: lf.Array) -> Operator:
    """The inverse of the 2 × 2 blocks on (Zᵢⱼ, Zⱼᵢ), with the constraint's added."""
    r, products = len(s), np.outer(s, s)
    square = own[:r, :r]
    # Expanded, because the constraint's own determinant is zero and would swamp the rest.
    stiff = square.T * s**2
    determinant = square * square.T - mirrored * (mirrored + 2 * products) + stiff + stiff.T
    total = own.copy()
    total[:, :r] += s**2
    direct, crossed = 1 / total, -(mirrored + products) / determinant
    direct[:r, :r] = total[:r, :r].T / determinant
    np.fill_diagonal(direct, 1 / (square.diagonal() + 2 * s**2))
    np.fill_diagonal(crossed, 0)

    def invert(vector: lf.Array) -> lf.Array:
        z = vector.reshape(own.shape)
        result = direct * z
        result[:r, :r] += crossed * z[:r, :r].T
        return result.ravel()

    return invert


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
