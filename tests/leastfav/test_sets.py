import pickle

import numpy as np
import pandas as pd
import pytest

import leastfav as lf

BOX = lf.Box(a=(-0.1, 0.1), b=(1e-3, 1e3, "log"), c=(2, 2))
SETS = [
    BOX,
    BOX.grid(4),
    lf.FiniteSet(a=[1, 2]),
    lf.Ball(2),
    lf.Ball(1e-3, center=[1e8, 0]),
    lf.Ball(0),
]


@pytest.mark.parametrize("members", SETS, ids=repr)
def test_samples_are_members_of_the_set_and_of_its_pickle(members):
    sample = members.sample(50, rng=0)
    assert pickle.loads(pickle.dumps(members)).contains(sample).all()
    assert sample[0] + 7 not in members
    assert (members.sample(50, rng=0) == sample).all()


def test_a_grid_has_exact_ends_and_remembers_its_box():
    grid = BOX.grid(a=3, b=7)
    assert (grid.box, grid.shape, len(grid)) == (BOX, (3, 7, 1), 21)
    assert grid.nodes[[0, -1]].tolist() == [[-0.1, 1e-3, 2], [0.1, 1e3, 2]]
    assert grid.nodes[:7, 1] == pytest.approx(10.0 ** np.arange(-3, 4))


def test_every_way_to_list_nodes():
    table = np.array([[0.0, 5], [1, 7]])
    forms = [
        lf.FiniteSet(a=[0, 1], b=[5, 7]),
        lf.FiniteSet({"a": [0, 1], "b": [5, 7]}),
        lf.FiniteSet(pd.DataFrame(table, columns=["a", "b"])),
        lf.FiniteSet(table, ["a", "b"]),
    ]
    table[0, 0] = 9
    assert {(form.parameters, str(form.nodes.tolist())) for form in forms} == {
        (("a", "b"), "[[0.0, 5.0], [1.0, 7.0]]")
    }


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lf.Box, "needs a range"),
        (lambda: lf.Box(a=1), r"a must be \(low, high\)"),
        (lambda: lf.Box(a=(1, 0)), "upper end of a"),
        (lambda: lf.Box(a=(0, np.inf)), "upper end of a must be finite"),
        (lambda: lf.Box(a=(0, 1, "log")), "lower end of a must be finite and above 0"),
        (lambda: BOX.grid(a=3), "points for b"),
        (lambda: BOX.grid(3, bb=3), "Did you mean 'b'"),
        (lambda: BOX.grid(2.5), "whole number"),
        (lambda: BOX.grid(10**6), "limit is 20,000,000"),
        (lambda: lf.FiniteSet(a=[1], b=[1, 2]), "lengths"),
        (lambda: lf.FiniteSet(a=[]), "a is empty"),
        (lambda: lf.FiniteSet(a=[0, np.nan]), r"a\[1\] is nan"),
        (lambda: lf.FiniteSet([1, 2]), "names"),
        (lambda: lf.Ball(-1), "radius"),
        (lambda: lf.Ball(np.nan), "radius"),
        (lambda: lf.Ball(np.inf), "radius"),
        (lambda: lf.Ball(1, center=[0, 0]).contains([0, 0, 0]), "2 coordinates"),
    ],
)
def test_bad_sets_are_named(build, words):
    with pytest.raises(lf.InputError, match=words):
        build()
