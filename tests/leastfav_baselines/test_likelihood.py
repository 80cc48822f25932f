import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leastfav as lf
from leastfav_baselines import Bayes, MaximumLikelihood

Y = np.array([0.3, 1.9, 1.1, -0.4, 2.6])
BOX = lf.Box(sigma=(0.5, 3), mu=(-2, 4))  # not in the model's order


class Normal(lf.ParametricModel):
    parameters = ("mu", "sigma")

    def log_likelihood(self, y, nodes):
        return stats.norm.logpdf(y, nodes[:, :1], nodes[:, 1:]).sum(axis=1)

    def state_moments(self, y, nodes, times=None):
        mean = (y[times] + nodes[:, :1]) / 2
        return lf.Moments(mean[..., None], np.full((*mean.shape, 1), 0.25))


class Uniform(lf.ParametricModel):
    parameters = ("top",)

    def log_likelihood(self, y, nodes):
        return np.where(nodes[:, 0] >= y.max(), -len(y) * np.log(nodes[:, 0]), -np.inf)


def test_the_likeliest_node_comes_in_the_order_of_the_set():
    nodes = lf.FiniteSet(sigma=[1, 1, 3], mu=[0, 1, 1])
    result = MaximumLikelihood(Normal(), nodes).estimate(Y)
    assert dict(zip(result.names, result.value, strict=True)) == {"sigma": 1, "mu": 1}
    assert result.log_likelihood == pytest.approx(stats.norm.logpdf(Y, 1).sum())


def test_on_a_box_it_finds_the_closed_form():
    result = MaximumLikelihood(Normal(), BOX).estimate(Y)
    assert result.value == pytest.approx([Y.std(), Y.mean()], rel=1e-5)
    assert result.log_likelihood == pytest.approx(stats.norm.logpdf(Y, Y.mean(), Y.std()).sum())


def test_on_a_box_the_maximum_may_lie_on_a_face_or_at_a_cliff():
    face = MaximumLikelihood(Normal(), lf.Box(mu=(2, 4), sigma=(1, 1))).estimate(Y)
    assert face.value.tolist() == [2, 1]
    cliff = MaximumLikelihood(Uniform(), lf.Box(top=(1, 5))).estimate([0.4, np.e])
    assert cliff.value == pytest.approx([np.e], rel=1e-5)


def test_maximum_likelihood_plugs_into_a_target():
    nodes = lf.FiniteSet(sigma=[2, 2], mu=[1, 9])
    result = MaximumLikelihood(Normal(), nodes, target=lambda sigma: sigma**2).estimate(Y)
    assert result.value.tolist() == [4]
    assert result.parameters == {"sigma": 2, "mu": 1}


def test_bayes_matches_the_conjugate_posterior():
    grid = lf.Box(mu=(-8, 8), sigma=(1, 1)).grid(801)
    result = Bayes(Normal(), grid, lambda mu: np.exp(-(mu**2) / 2), target="mu").estimate(Y)
    assert result.value == pytest.approx([Y.sum() / 6])
    assert result.posterior_std == pytest.approx([6**-0.5])
    evidence = stats.multivariate_normal(cov=np.eye(5) + 1).logpdf(Y)
    assert result.log_evidence == pytest.approx(evidence)


def test_the_default_prior_is_uniform():
    result = Bayes(Uniform(), lf.FiniteSet(top=[1, 2, 4])).estimate([1.5])
    assert result.posterior == pytest.approx([0, 2 / 3, 1 / 3])
    assert result.value == pytest.approx([8 / 3])


def test_a_hidden_state_keeps_its_labels_and_its_own_variance():
    y = pd.Series([1.0, -1.0], index=["may", "june"])
    nodes = lf.FiniteSet(mu=[-2, 2], sigma=[1, 1])
    result = Bayes(Normal(), nodes, target="state").estimate(y)
    assert result.names == ("may", "june")
    assert result.value == pytest.approx([0.5, -0.5])
    assert result.posterior_std == pytest.approx([1.25**0.5] * 2)


def test_a_prior_far_from_the_likelihood_still_gives_a_posterior():
    nodes = lf.FiniteSet(mu=[0, 50, 51], sigma=[1, 1, 1])
    result = Bayes(Normal(), nodes, [0, 1, 1], target="mu").estimate(np.zeros(5000))
    assert result.value.tolist() == [50]


@pytest.mark.parametrize("name", ["maximum_likelihood", "bayes"])
def test_built_by_name_pickled_and_stored(name):
    estimator = pickle.loads(pickle.dumps(lf.create(name, Normal(), BOX.grid(5))))
    result = estimator.estimate(Y)
    assert lf.from_json(result.to_json()) == result
    assert "No guarantee" in result.summary()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Bayes(Normal(), BOX), "uncertainty must be a FiniteSet, such as box.grid"),
        (lambda: Bayes(Normal(), BOX.grid(2), [1, 2]), "each of the 4 nodes"),
        (lambda: Bayes(Normal(), BOX.grid(2), [1, 1, 1, -1]), "prior must be nonnegative"),
        (lambda: Bayes(Normal(), BOX.grid(2), target="nu"), "Unknown target 'nu'"),
        (lambda: MaximumLikelihood(Normal(), lf.Ball(1)), "such as Box"),
        (lambda: MaximumLikelihood(Uniform(), BOX), "exactly the model's names"),
        (lambda: MaximumLikelihood(lf.LinearModel(1), BOX), "needs a ParametricModel"),
        (lambda: MaximumLikelihood(Uniform(), lf.FiniteSet(top=1)).estimate(2), "contradict"),
        (lambda: Bayes(Uniform(), lf.FiniteSet(top=1)).estimate(2), "contradict the model"),
        (lambda: Bayes(Uniform(), lf.FiniteSet(top=[1, 3]), [1, 0]).estimate(2), "the prior"),
    ],
)
def test_refusals(build, words):
    with pytest.raises(lf.InputError, match=words):
        build()
