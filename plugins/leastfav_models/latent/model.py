"""What the two latent models share."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.functions import Function, function_or_part
from leastfav_models.inputs import CHUNK_CELLS, Nodes, PartsModel, as_size, settle, slices
from leastfav_models.latent.quadrature import FEWEST_POINTS, Integrator, Rule, log_sum
from leastfav_models.latent.subdivision import Subdivision, subdivide
from leastfav_models.laws import ShiftedNoise, log_product
from leastfav_models.noise import Noise, as_noise
from leastfav_models.regression.curves import Curve

OBSERVATIONS_AT_ONCE = 256


def _as_term(given: Any, name: str) -> Function | toolkit.Part:
    """Text names a registered curve if there is one, and otherwise a parameter."""
    if isinstance(given, str) and any(
        given == c.name and c.kind == "other" for c in lf.default_registry().components
    ):
        return Function.of(given, name)
    return function_or_part(given, name)


@attrs.frozen(eq=False)
class LatentModel(PartsModel):
    """The settings, and the law of Y given X."""

    loc: Function | toolkit.Part = attrs.field(**lf.checks.checked(_as_term))
    scale: Function | toolkit.Part = attrs.field(**lf.checks.checked(_as_term))
    latent: Any = "normal"
    noise: Any = "normal"
    latent_shape: Any = attrs.field(default=(), kw_only=True)
    noise_shape: Any = attrs.field(default=(), kw_only=True)
    tolerance: float = attrs.field(default=1e-6, kw_only=True)
    max_points: int = attrs.field(default=16_384, kw_only=True)
    size: int = attrs.field(default=20, converter=as_size, kw_only=True)
    _noise: Noise = attrs.field(init=False, repr=False)
    _integrator: Integrator = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not any(isinstance(term, Function) for term in (self.loc, self.scale)):
            raise lf.InputError(
                "Neither loc nor scale depends on the latent variable. Make one a function whose "
                "first argument is x, as in lambda x, a: a * x, or the name of a registered curve."
            )
        loc, scale = (getattr(term, "function", None) for term in (self.loc, self.scale))
        if isinstance(loc, Curve) and isinstance(scale, Curve) and scale.default_names:
            for name in set(loc.names) & set(scale.names):
                raise lf.InputError(
                    f"The curves for loc and scale both call a parameter {name!r}. Rename those "
                    "of scale, as leastfav.create(curve, parameters=[...]) does."
                )
        listed = isinstance(self.latent, list | tuple)
        given = self.latent if listed else [self.latent]
        shapes = (self.latent_shape or [()] * len(given)) if listed else [self.latent_shape]
        if not given or not isinstance(shapes, list | tuple) or len(shapes) != len(given):
            raise lf.InputError(
                "A list for latent needs at least one entry, and one list for each in latent_shape."
            )
        integrator = Integrator(
            tuple(as_noise(*pair, "latent") for pair in zip(given, shapes, strict=True)),
            lf.checks.as_number(self.tolerance, "tolerance", above=0),
            lf.checks.as_count(self.max_points, "max_points", at_least=4 * FEWEST_POINTS),
        )
        cells = [OBSERVATIONS_AT_ONCE, integrator.max_points]
        lf.checks.within_memory(cells, "The integrand", "Lower max_points.")
        settle(self, _noise=as_noise(self.noise, self.noise_shape), _integrator=integrator)

    def given(self, points: lf.Array, nodes: Nodes, observations: int = 1) -> ShiftedNoise:
        """The law (M, observations or 1, q) of Y, given X at each of q points."""

        def values(term: Function | toolkit.Part) -> lf.Array:
            if isinstance(term, toolkit.Part):
                return nodes.column(term, "To let it vary, make x its first argument.")[..., None]
            found, q = term.evaluate(points, nodes), points.shape[-1]
            if found.shape[1:] not in ((), (q,), (1, q), (observations, q), (observations, 1)):
                raise lf.InputError(
                    f"{term.name} must return one number for each of the {q} values in x, but it "
                    f"returns the shape {found.shape[1:]}. Use elementwise operations on x. Only "
                    "SharedLatent allows one row for each observation."
                )
            return found.reshape(len(found), *(1, 1, *found.shape[1:])[-2:])

        loc, scale = values(self.loc), np.abs(values(self.scale))
        nodes.require(loc == loc, "loc is NaN")
        nodes.require(scale == scale, "scale is NaN")
        nodes.require(
            scale.any(axis=-1), "scale is 0 for every x, which leaves no noise to average"
        )
        return ShiftedNoise(np.broadcast_to(loc, (len(nodes), *loc.shape[1:])), scale, self._noise)

    def _subdivide(
        self,
        log_given: Callable[[ShiftedNoise, Any], Any],
        nodes: Nodes,
        values: lf.Array,
        *,
        shared: bool = False,
    ) -> Subdivision:
        """Average exp(``log_given(law, rows)``) over X, for each node and each of ``values``.

        With ``shared``, their product is averaged, and there is one integral for each node. The
        integrand is expected to peak where loc meets a value, which is NaN if there is none.
        """
        each, noise = 1 if shared else len(values), self._noise
        middle = noise.quantile(0.5)
        unit = noise.quantile(0.25, upper=True) - noise.quantile(0.25)

        def on_panels(integrals: Any, points: lf.Array) -> tuple[lf.Array, lf.Array]:
            owners, rows = np.divmod(integrals, each)
            starts = np.flatnonzero(np.diff(owners, prepend=-1))
            terms = np.empty((2, len(values) if shared else 1, *points.shape))
            for part in map(slice, starts, [*starts[1:], None]):
                node = nodes[owners[part][:1]]
                for term, out in zip((self.loc, self.scale), terms, strict=True):
                    found = _at_one_node(term, points[part].reshape(-1), node)
                    flat = np.broadcast_to(found, (len(out), points[part].size))
                    out[:, part] = flat.reshape(out[:, part].shape)
            nodes[owners].require(~np.isnan(terms).any(axis=(0, 1)), "loc or scale is NaN")
            law = ShiftedNoise(terms[0], np.abs(terms[1]), noise)
            chosen = np.arange(len(values))[:, None, None] if shared else rows[None, :, None]
            guide = ((values[chosen] - law.loc) / law.scale - middle) / unit
            return log_product(log_given(law, chosen), axis=0), -np.nansum(guide**2, axis=0)

        def integrand(integrals: Any, points: lf.Array) -> Any:
            parts = slices(len(points), CHUNK_CELLS * each // len(values) // points.shape[1])
            return np.hstack([on_panels(integrals[part], points[part]) for part in parts])

        integrator = self._integrator
        tolerance, latent = integrator.tolerance / each, integrator.latents[0]
        found = subdivide(integrand, latent, len(nodes) * each, tolerance, integrator.max_points)
        return Subdivision(*(part.reshape(len(nodes), each) for part in found))

    def _posterior(
        self,
        log_joint: Callable[[Rule, Nodes], lf.Array],
        nodes: Nodes,
        sample: lf.Array,
        *,
        shared: bool = False,
    ) -> lf.Array:
        """Means and variances (M, 2, t, dimensions) of X, from its log weights (M, t, q)."""
        latents = self._integrator.latents
        center = np.array([latent.quantile(0.5) for latent in latents])
        unit = np.array([latent.quantile(0.25, upper=True) for latent in latents]) - center

        def moments(rule: Rule, chunk: Nodes) -> lf.Array:
            logs = log_joint(rule, chunk)
            evidence = log_sum(logs)[..., None]
            # An impossible observation says nothing, and its node has no weight anyway.
            weights = np.exp(np.where(evidence > -np.inf, logs - evidence, rule.log_weights))
            points = (np.atleast_2d(rule.points).T - center) / unit
            mean = weights @ points
            variance = np.einsum("mtq,mtqd->mtd", weights, (points - mean[:, :, None]) ** 2)
            both = np.stack([mean, np.sqrt(variance)], axis=1).reshape(len(chunk), -1)
            # Rules that put all the weight on one point agree in everything but the evidence.
            return np.hstack([evidence.sum(axis=1), both])

        def log_density(law: ShiftedNoise, rows: Any) -> Any:
            return np.where(np.isnan(sample[rows]), 0, law.log_density(sample[rows]))

        def sharp(chunk: Nodes) -> tuple[lf.Array, lf.Array]:
            found = self._subdivide(log_density, chunk, sample, shared=shared)
            both = np.hstack([found.mean - center, np.sqrt(found.variance)]) / unit
            return np.c_[found.logs.sum(axis=1), both], found.errors.sum(axis=1)

        both = self._integrator.refine(moments, nodes, len(sample) * len(latents), sharp)[0]
        both = both[:, 1:].reshape(len(nodes), 2, -1, len(latents)) * unit
        return np.stack([center + both[:, 0], both[:, 1] ** 2], axis=1)


def _at_one_node(term: Function | toolkit.Part, points: lf.Array, node: Nodes) -> Any:
    """The term's values, of a shape that `LatentModel.given` has checked already."""
    if isinstance(term, toolkit.Part):
        return node.column(term)
    named = dict(zip(node.parameters, node.values[0], strict=True))
    return lf.checks.as_floats(term.on(points).at(named), term.name)
