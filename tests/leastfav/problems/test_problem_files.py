import io
import json
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import attrs
import joblib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import leastfav as lf
from leastfav import toolkit
from leastfav.cli import main
from leastfav.problems import load_problem
from leastfav_conformity import ConformityMinimax, Likelihood
from leastfav_models import NonlinearRegression, StateSpace
from leastfav_shrinkage import ConditionallyGaussian, Pooling, Shrinkage
from leastfav_wasserstein import RobustKalmanFilter, Transport, WassersteinBall, WassersteinMinimax

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples" / "problems"

# Stored files of format 1 must go on giving these: the first entries, the bound, and the labels.
ANSWERS = {
    "clinics": (
        [1.699678, 2.072408],
        0.95,
        ("Aberdeen", "Bergen", "Cork", "Delft", "Evora", "Faro", "Ghent", "Hull", "Imola", "Jena"),
        None,
    ),
    "decay": ([7.60163, 0.330112], 0.165783, ("amplitude", "rate"), None),
    "nile": ([803.333, 785.523], 19091.4, (1968, 1969, 1970), None),
    "plots": (
        [-0.672496, -0.256189],
        7 / 3,
        ("north", "south", "east", "west", "ridge", "valley", "river", "wood"),
        None,
    ),
    "sensors": (
        [0.981303, 0.714998],
        0.961743,
        ("east", "north"),
        ("09:00", "09:10", "09:20", "09:30"),
    ),
}


def frame(name):
    return pd.read_csv(EXAMPLES / f"{name}.csv", index_col=0)


def clinics():
    table = frame("clinics")
    return Pooling(table.se, toward=table[["dose"]]).estimate(table.effect)


def decay():
    y = frame("decay").concentration
    model = NonlinearRegression(lambda x, a, b: a * np.exp(-b * x), y.index, 0.25)
    past = frame("past_batches").set_axis(["a", "b"], axis=1)
    indices = [Likelihood(ratio=0.1), Transport(past, 0.3, scale={"a": 0.5, "b": 0.04})]
    grid = lf.Box(a=(6, 10), b=(0.2, 0.5)).grid(a=41, b=31)
    return ConformityMinimax(model, grid, indices).estimate(y)


def nile():
    model = StateSpace(transition=1, process_std="a", noise_std="b")
    grid = lf.Box(a=(0, 150), b=(40, 250)).grid(41)
    return ConformityMinimax(model, grid, target=lf.State([97, 98, 99])).estimate(frame("nile"))


def plots():
    return Shrinkage(ConditionallyGaussian(8, 1, 1.5), lf.Ball(3)).estimate(frame("plots").gain)


def sensors():
    noise = WassersteinBall.from_samples(frame("noise_samples").reset_index(), radius=0.3)
    model = lf.LinearModel([[1, 0], [0, 1], [1, 1]])
    estimator = WassersteinMinimax(model, WassersteinBall(frame("signal_cov"), 0.5), noise)
    return estimator.estimate(frame("readings"))


@pytest.fixture
def edited(tmp_path):
    """A copy of an example, with pairs of old and new text replaced."""
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)

    def edited(name, *changes):
        path = tmp_path / f"{name}.toml"
        text = path.read_text("utf-8")
        for old, new in zip(changes[::2], changes[1::2], strict=True):
            assert old in text
            text = text.replace(old, new, 1)
        path.write_text(text, "utf-8")
        return str(path)

    return edited


@pytest.mark.parametrize("name", ANSWERS)
def test_stored_examples_keep_their_answers(name, capsys):
    path = EXAMPLES / f"{name}.toml"
    assert main(["run", str(path), "--json"]) == 0
    result = lf.from_json(capsys.readouterr().out)
    value, bound, names, index = ANSWERS[path.stem]
    assert result.value.ravel()[:2] == pytest.approx(value, rel=1e-3)
    assert result.guarantee.bound == pytest.approx(bound, rel=1e-5)
    assert (result.names, result.index) == (names, index)
    assert result.value == pytest.approx(globals()[path.stem]().value, rel=1e-6)


def test_the_examples_of_fits_agree_with_scipy_and_statsmodels():
    def run(name):
        return load_problem(EXAMPLES / f"{name}.toml").run()

    pumps = frame("lifetimes")
    hours = stats.CensoredData.right_censored(pumps.hours, pumps.running == "yes")
    shape, _, life = stats.weibull_min.fit(hours, floc=0)
    assert dict(run("lifetimes")) == pytest.approx({"shape": shape, "life": life}, rel=1e-4)

    seeds = frame("seeds").reset_index()
    formula = "germinated + I(sown - germinated) ~ moisture + soil"
    peer = sm.GLM.from_formula(formula, seeds, family=sm.families.Binomial()).fit()
    assert dict(run("seeds")) == pytest.approx(dict(peer.params), rel=1e-5)

    table = run("batches")
    for batch, rows in frame("batches").groupby("batch"):
        best, _ = optimize.curve_fit(lambda x, a, k: a * np.exp(-k * x), *rows.to_numpy().T, [8, 1])
        assert table[batch].value[:2] == pytest.approx(best, rel=1e-5)


def test_the_example_of_a_smoother():
    y = frame("level").level
    model = StateSpace(transition=1, process_std=0.3, noise_std=0.5, initial_mean=20, initial_cov=1)
    expected = RobustKalmanFilter(model, 0.2, 0.1, relative=True).smooth(y)
    assert load_problem(EXAMPLES / "level.toml").run() == expected


def test_a_formula_runs_no_code(edited, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lf.InputError):
        load_problem(edited("seeds", "moisture +", "I(open('touched', 'w').write('1')) +"))
    assert not (tmp_path / "touched").exists()


def test_the_command_needs_no_pandas_and_runs_from_any_folder(tmp_path):
    code = "import sys; sys.modules['pandas'] = None; import leastfav.cli as c; c.main()"
    command = [sys.executable, "-c", code, "run", EXAMPLES / "plots.toml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert b"valley" in done.stdout
    assert b"Guarantee: " in done.stdout


def test_other_data_saved_another_way(tmp_path, monkeypatch, capsys):
    text = (EXAMPLES / "decay.csv").read_text().replace(",", ";").replace(".", ",").upper()
    (tmp_path / "export.csv").write_text(f"Batch 13\n\n{text};\n", "utf-8-sig", newline="\r\n")
    monkeypatch.chdir(tmp_path)
    assert main(["run", str(EXAMPLES / "decay.toml"), "--data", "export.csv"]) == 0
    assert capsys.readouterr().out == f"{load_problem(EXAMPLES / 'decay.toml').run()}\n"


def test_a_problem_pickles_with_its_labels():
    problem = load_problem(EXAMPLES / "sensors.toml")
    assert pickle.loads(pickle.dumps(problem)).run() == problem.run()


def test_other_questions(edited, capsys):
    def ask(name, question):
        return load_problem(edited(name, "[model]", f"[run]\n{question}\n[model]")).run()

    path = ask("decay", 'method = "path"\nradius = [0.3, 1]')
    assert path.risk[0] == pytest.approx(ANSWERS["decay"][1], rel=1e-5)
    band = ask("nile", 'method = "band"\nlevel = 0.9')
    assert (band.level, band.names) == (0.9, (1968, 1969, 1970))
    file = edited("sensors", '[data]\nfile = "readings.csv"', '[run]\nmethod = "solve"')
    assert load_problem(file).run().risk == pytest.approx(ANSWERS["sensors"][1], rel=1e-5)
    file = edited("sensors", '"solve"', '"path"\nsignal_radii = [0.5, 1]')
    assert main(["run", file, "--json"]) == 0
    assert len(lf.from_json(capsys.readouterr().out)) == 2


def test_targets(edited):
    mix = '[target]\ntype = "weighted"\nterms = [["rate", 10], [{type="prediction", at=[12]}, 1]]'
    problem = load_problem(edited("decay", "[model]", f"{mix}\n[model]"))
    target = lf.Weighted(("rate", 10), (lf.Prediction([12]), 1))
    assert problem.run() == attrs.evolve(problem.estimator, target=target).estimate(problem.y)


def test_matrices_by_type(edited):
    changes = (
        *('{ file = "signal_cov.csv" }', '{ type = "diagonal", values = [4, 2, 1] }'),
        *("[[1, 0], [0, 1], [1, 1]]", '{ type = "identity", size = 3, scale = 2 }'),
    )
    estimator = load_problem(edited("sensors", *changes)).estimator
    assert np.array_equal(estimator.signal.cov, np.diag([4, 2, 1]))
    assert np.array_equal(estimator.model.matrix, 2 * np.eye(3))


@attrs.frozen
class Middle(lf.Estimator):
    power: float

    def estimate(self, y):
        value = np.atleast_1d(np.median(y) ** (1 / self.power))
        return lf.Estimate(value=value, guarantee=lf.Guarantee(kind="none", scope="it is a test"))


@attrs.frozen
class AtMost(lf.ConformityIndex):
    limit: float = attrs.field(converter=float)

    def constraint(self, model, y, nodes):
        return lf.Support(self.limit - nodes[:, 0])


class Stranger:
    @staticmethod
    @lf.hookimpl
    def leastfav_register(registry):
        registry.add("middle", Middle)
        registry.add("at_most", AtMost)


def test_a_third_partys_components(edited, tmp_path, monkeypatch, capsys):
    registry = toolkit.Registry.discover()
    registry.register("stranger", Stranger)
    file = edited("decay", '"likelihood"\nratio = 0.1', '"at_most"\nlimit = 9')
    assert load_problem(file, registry=registry).run().parameters.highest[0] == 9
    with pytest.raises(lf.InputError, match=r"conformity\[1\]: at_most refused its settings"):
        load_problem(edited("decay", "limit = 9", 'limit = "nine"'), registry=registry)

    monkeypatch.setattr("leastfav.problems.problem.default_registry", lambda: registry)
    for power, code in (1, 0), (0, 5):
        text = f'format = 1\ndata.file = "plots.csv"\n[estimator]\ntype = "middle"\npower = {power}'
        (tmp_path / "own.toml").write_text(text)
        assert main(["run", str(tmp_path / "own.toml"), "--json"]) == code
    out, err = capsys.readouterr()
    assert json.loads(out)["value"] == [frame("plots").gain.median()]
    assert "ZeroDivisionError" in err


@pytest.mark.parametrize(
    ("name", "old", "new", "code", "message"),
    [
        ("nile", "format = 1", "", 2, "Make format = 1 its first line"),
        ("nile", "format = 1", "format = 2", 2, "reads format 1"),
        ("nile", '"box"', "box", 2, "not valid TOML: Invalid value (at line"),
        ("nile", "[data]", "[dta]", 2, "Did you mean 'data'?"),
        ("nile", "[estimator]", "[Estimater]", 2, "Did you mean 'estimator'?"),
        ("nile", "[estimator]", "[[estimator]]", 2, "estimator must be a table"),
        ("nile", "[model]", "[modle]", 2, "Did you mean 'model'?"),
        ("nile", "[[conformity]]", "[[conformty]]", 2, "Did you mean 'conformity'?"),
        ("nile", "[model]", "model = 1\n[model]", 2, "model is given both"),
        ("nile", '"state_space"', '"StateSpace"', 2, "model: Unknown component 'StateSpace'. Did"),
        ("nile", "transition", "transiton", 2, "Did you mean 'transition'?"),
        ("nile", "transition = 1", "", 2, "model: state_space needs transition"),
        ("nile", 'type = "conf', 'name = "conf', 2, "Did you mean 'type' for 'name'?"),
        ("nile", 'type = "state_s', 'typ = "state_s', 2, "model needs type"),
        ("nile", 'type = "likelihood"', "", 2, "conformity needs type"),
        ("nile", 'type = "box"', "", 2, "uncertainty needs type"),
        ("nile", "grid = 41", "gird = 41", 2, "Did you mean 'grid'?"),
        ("nile", "grid = 41", "grid = {level_sd = 3}", 2, "Did you mean 'level_std'?"),
        ("nile", "level_std = [", "level_sd = [", 2, "'level_std'"),
        ("nile", "0.95", "95", 2, "conformity[1]: confidence must be"),
        ("nile", '"nile.csv"', '"Nile.csv"', 2, "Did you mean 'nile.csv'?"),
        ("nile", '"nile.csv"', "3", 2, "file must be a path"),
        ("nile", "index =", "idnex =", 2, "Did you mean 'index'?"),
        ("nile", '"volume"', '"volumes"', 2, "Did you mean 'volume'?"),
        ("nile", "[model]", '[run]\nmethod = "__init__"\n[model]', 2, "estimate, path, band"),
        ("nile", "[model]", '[run]\nmethod = "band"\nlevl = 1\n[model]', 2, "mean 'level'?"),
        ("plots", '[data]\nfile = "plots.csv"', "", 2, "names no sample"),
        ("decay", '"hours"', '"hour"', 2, "model.x: "),
        ("decay", "{ column =", "{ colum =", 2, "Did you mean 'column' for"),
        ("sensors", "{ file =", "{ fiel =", 2, "Did you mean 'file' for"),
        ("decay", "[model]", 'target = "state"\n[model]', 2, "Installed components that do: "),
        ("decay", "radius = 0.3", "radius = 0.001", 3, "smallest feasible radius"),
        ("decay", "[model]", "tol = 1e-12\nmax_iterations = 2\n[model]", 4, "max_iterations"),
    ],
)
def test_exit_codes_and_messages(edited, capsys, name, old, new, code, message):
    assert main(["run", edited(name, old, new)]) == code
    out, err = capsys.readouterr()
    assert message in err
    assert not out


@pytest.mark.parametrize("old", ['"exponential_decay"', "0.25", '"box"', '"hours"', "0.1"])
def test_text_is_never_evaluated(edited, tmp_path, monkeypatch, old):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lf.InputError):
        load_problem(edited("decay", old, "\"open('touched', 'w').write('1')\""))
    assert not (tmp_path / "touched").exists()


OUTSIZED = {
    "lists": f"z = {'[' * 2000}{']' * 2000}",
    "tables": f"z = {'{a = ' * 60}1{'}' * 60}",
    "a key": f"x{'.a' * 200_000} = 1",
    "an integer": f"z = {'9' * 400}",
    "a longer integer": f"z = {'9' * 10_000}",
    "a hexadecimal integer": f"z = 0x{'f' * 10_000}",
}


@pytest.mark.parametrize("kind", OUTSIZED)
def test_an_outsized_value_is_refused(edited, kind):
    with pytest.raises(lf.InputError, match=r"too deeply|digits"):
        load_problem(edited("decay", "[model]", f"[model]\n{OUTSIZED[kind]}"))


@pytest.mark.parametrize(
    ("name", "other"), [("decay", "past_batches"), ("sensors", "noise_samples")]
)
def test_another_file_may_name_its_columns_in_capitals(edited, tmp_path, name, other):
    expected, path = load_problem(edited(name)).run(), tmp_path / f"{other}.csv"
    step = -1 if name == "decay" else 1  # an unlabelled matrix fixes the order of the sensors
    pd.read_csv(path).iloc[:, ::step].rename(columns=str.upper).to_csv(path, index=False)
    assert load_problem(edited(name)).run().value == pytest.approx(expected.value)


def test_a_box_takes_inequalities(edited):
    where = 'where = [["rate", ">", 0.25], [{ rate = 25 }, "<=", "amplitude"]]\ngrid ='
    grid = load_problem(edited("decay", "grid =", where)).estimator.uncertainty
    box = lf.Box(amplitude=(6, 10), rate=(0.2, 0.5))
    kept = [(a, k) for a, k in box.grid(amplitude=41, rate=31).nodes if k > 0.25 and 25 * k <= a]
    assert np.array_equal(pickle.loads(pickle.dumps(grid)).nodes, kept)
    for old, new, words in (
        ('"rate"', '"rat"', "mean 'rate'"),
        ('"rate", ">",', '"rate >",', "never"),
    ):
        with pytest.raises(lf.InputError, match=words):
            load_problem(edited("decay", where, where.replace(old, new)))
        edited("decay", where.replace(old, new), where)


@pytest.fixture
def grouped(edited, tmp_path):
    """Two interleaved groups with their own times, and one whose time is missing."""
    one = pd.read_csv(EXAMPLES / "decay.csv").assign(lot=7)
    other = one[2:].assign(lot=3, hours=one.hours * 1.1)
    broken = pd.DataFrame({"lot": [9], "concentration": [5.0]})
    pd.concat([one, other, broken]).sort_index().to_csv(tmp_path / "lots.csv", index=False)
    alone = {}
    for lot, rows in (7, one), (3, other):
        rows.to_csv(tmp_path / "lot.csv", index=False)
        alone[lot] = load_problem(edited("decay"), data=tmp_path / "lot.csv").run()
    return ["run", edited("decay", "decay.csv", "lots.csv"), "--by", "lot"], alone


def test_each_group_gets_its_own_rows_and_a_failure_loses_no_other(grouped, capsys):
    command, alone = grouped
    assert main([*command, "--json"]) == 0
    out, err = capsys.readouterr()
    table = lf.from_json(out)
    assert {lot: table[lot] for lot in alone} == alone
    assert "x" in table.errors[table.groups.index(9)]
    assert "1 failed" in err
    with joblib.parallel_config("threading"):
        assert main([*command, "--csv", "--workers", "2"]) == 0
    rows = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=0)
    assert rows.rate.dropna().to_dict() == pytest.approx({k: x["rate"] for k, x in alone.items()})


def test_groups_share_an_estimator_that_reads_no_column(edited, tmp_path):
    readings = pd.read_csv(EXAMPLES / "readings.csv")
    readings.assign(day=[1, 2, 1, 2]).to_csv(tmp_path / "days.csv", index=False)
    problem = load_problem(edited("sensors", '"readings.csv"', '"days.csv"\nby = "day"'))
    assert problem.groups[1].estimator is problem.groups[2].estimator
    second = pickle.loads(pickle.dumps(problem)).run()[2]
    assert second.index == ("09:10", "09:30")
    assert second.value == pytest.approx(sensors().value[1::2])


COARSE = "41", "3", "confidence = 0.95", "ratio = 0.1"


@pytest.mark.parametrize("title", ["day", "year", "taken"])
def test_only_the_group_that_runs_backwards_is_refused(edited, tmp_path, title):
    times = {"day": "{}", "year": "190{}", "taken": "0{}.02.2024"}[title].format
    rows = [f"{river},{times(t)},{900 + t}" for river in "ab" for t in (1, 2, 4, 5)]
    (tmp_path / "nile.csv").write_text(
        "\n".join([f"river,{title},volume", *rows[:4], *rows[:3:-1]])
    )
    table = load_problem(edited("nile", 'index = "year"', 'by = "river"', *COARSE)).run()
    assert [bool(error) for error in table.errors] == [False, True]
    assert "oldest value to its newest" in table.errors[1]


def test_a_forecast_continues_the_years_of_a_file(edited):
    state = '{ type = "state", times = { type = "slice", start = -3 } }'
    file = edited("nile", 'index = "year"', "", state, '{ type = "prediction", at = 2 }', *COARSE)
    assert load_problem(file).run().names == (1971, 1972)


def test_a_fault_of_the_problem_file_is_not_blamed_on_each_group(grouped, edited, capsys):
    edited("decay", "noise_std", "noise_sd")
    assert main(grouped[0]) == 2
    assert "Did you mean 'noise_std'?" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["plots", "sensors"])
def test_a_result_as_csv(capsys, name):
    assert main(["run", str(EXAMPLES / f"{name}.toml"), "--csv"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col=0)
    expected = globals()[name]().to_pandas()
    pd.testing.assert_frame_equal(table, expected, check_names=False)


def test_a_narrow_console_gets_the_result(edited, tmp_path, monkeypatch):
    (path := tmp_path / "plots.csv").write_text(path.read_text().replace("north", "σ"), "utf-8")
    for options in [], ["--csv"]:
        monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
        assert main(["run", edited("plots"), *options]) == 0
        assert b"sigma" in console.buffer.getvalue()


def test_ctrl_c_ends_the_command_quietly(edited, monkeypatch, capsys):
    monkeypatch.setattr(Shrinkage, "estimate", lambda *_: signal.raise_signal(signal.SIGINT))
    assert main(["run", edited("plots")]) == 130
    assert capsys.readouterr().err == "leastfav: interrupted\n"
