import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import leastfav as lf
from leastfav.problems import read_csv

NAN = np.nan
CLEAN = "year,flow\n1871,1120.5\n1872,-9.25\n1873,0.125\n"
FLOW = [1120.5, -9.25, 0.125]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "data.csv"

    def read(text, *columns, **settings):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_csv(path, *columns, **settings)

    return read


SAME = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": "  year    flow\n  1871  1120.5\n  1872   -9.25\n  1873   0.125",
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "declared separator": "sep=;\n" + EUROPEAN,
    "quoted decimal commas": 'year,flow\n1871,"1120,5"\n1872,"-9,25"\n1873,"0,125"',
    "grouped by commas": CLEAN.replace("1120.5", '"1,120.5"'),
    "grouped by points": EUROPEAN.replace("1120", "1.120"),
    "grouped by spaces": EUROPEAN.replace("1120", "1\u202f120"),
    "minus sign": CLEAN.replace("-", "−"),
    "Fortran": CLEAN.replace("1120.5", "1.1205D+03"),
    "letter case": CLEAN.replace("year,flow", "Year, FLOW "),
    "titles": "Flow of the Nile, 1871 to 1873\nExported 2024-01-02\n\n" + CLEAN,
    "padded title": "Nile,\n,\n" + CLEAN + ",\n,\n",
    "comments": "# Nile\n" + CLEAN.replace("1872", "# wet, 1\n1872"),
    "units": CLEAN.replace("flow\n", "flow\n-,[m3]\n"),
    "empty rows": CLEAN.replace("1872", "\n,\n  \n1872"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.split()),
    "repeated header": CLEAN.replace("1873", "year,flow\n1873"),
    "footnote": CLEAN + "\nSource: Cobb (1978)\n",
    "remarks": 'year,flow,note\n1871,1120.5,"wet;\nvery"\n1872,-9.25,\n1873,0.125,"a, b"\n',
    "markdown": "|year|flow|\n|---|---|\n|1871|1120.5|\n|1872|-9.25|\n|1873|0.125|\n",
    "whole numbers with a point": CLEAN.replace("1,", "1.0,"),
}


@pytest.mark.parametrize("columns", ["flow", None])
@pytest.mark.parametrize("kind", SAME)
def test_saved_another_way(read, kind, columns):
    table = read(SAME[kind], columns, index="year")
    assert table.tolist() == FLOW
    assert table.index.tolist() == [1871, 1872, 1873]


@pytest.mark.parametrize(
    ("text", "values", "index", "columns"),
    [
        ("1.5\n2\n", [1.5, 2], None, None),
        ("y\n1.500\n2.250\n", [1.5, 2.25], None, ["y"]),
        ("My data\ny\n1,5\n2\n3,25\n", [1.5, 2, 3.25], None, ["y"]),
        ("y\n1 120\n963\n1 210\n", [1120, 963, 1210], None, ["y"]),
        ("y\n\n1\n\n2\n\n3\n", [1, 2, 3], None, ["y"]),
        ('y\nNA\n1\n#N/A\n""\n2\n', [NAN, 1, NAN, NAN, 2], None, ["y"]),
        ('y\n""\n1\n', [NAN, 1], None, ["y"]),
        (",b,a\na,1,4\nb,2,1\n", [[4, 1], [1, 2]], ["a", "b"], ["a", "b"]),
        ("1,0\n0,1\n", [[1, 0], [0, 1]], None, None),
        ("A matrix\n1.5,0\n0,1\n", [[1.5, 0], [0, 1]], None, None),
        ("# made by numpy\n1e0 2e0\n3e0 4e0\n", [[1, 2], [3, 4]], None, None),
        ("a,b\n1,2\n3,4\n", [[1, 2], [3, 4]], None, ["a", "b"]),
        ("Title,,\n,a,b\nx,1,\ny,3,4\n", [[1, NAN], [3, 4]], ["x", "y"], ["a", "b"]),
        ("a,b,\n1,2,x\n3,4,y\n", [[1, 2], [3, 4]], ["x", "y"], ["a", "b"]),
        (",0,1\n0,1.5,2\n1,3,4\n", [[1.5, 2], [3, 4]], [0, 1], ["0", "1"]),
        ('"a" "b"\n"1" 1.5 2\n"2" 3 4\n', [[1.5, 2], [3, 4]], [1, 2], ["a", "b"]),
        ("Ann,NA\nBo,2\n", [NAN, 2], ["Ann", "Bo"], None),
        ("day;y\n01.02.2024;1,5\n02.02.2024;2\n", [1.5, 2], ["01.02.2024", "02.02.2024"], ["y"]),
        ("id,y\nA7,1\nB2,2\n", [1, 2], ["A7", "B2"], ["y"]),
    ],
)
def test_layout_is_inferred(read, text, values, index, columns):
    table = read(text)
    assert_array_equal(table, np.array(values, dtype=float), strict=True)
    labels = lf.checks.labels_of(table)
    assert (labels.index, labels.columns) == (index and tuple(index), columns and tuple(columns))


@pytest.mark.parametrize(
    ("text", "message", "settings", "values"),
    [
        ('y\n"1,120"\n963\n', "could mean 1120 or 1.12", {"decimal": "."}, [1120, 963]),
        ("n;y\na;1.120\nb;2.000\n", "Set decimal", {"decimal": ","}, [1120, 2000]),
        ("y\n1,5\n2,5\n", "name the column", {"columns": "y"}, [1.5, 2.5]),
        ("H\n1,5\n2,5\n", "separator = ','", {"separator": ","}, [[1, 5], [2, 5]]),
        ("y\n1\n\n2\n3\n", "Line 3 is empty", {"empty_rows": "skip"}, [1, 2, 3]),
        ("y\n\n1\n2\n", "Line 2 is empty", {"empty_rows": "missing"}, [NAN, 1, 2]),
        ("a,b\n1,2\n,\n3,4", "empty_rows", {"empty_rows": "missing"}, [[1, 2], [NAN] * 2, [3, 4]]),
        ("#,y\n1,5.5\n2,7\n3,6\n", "index = '#'", {"index": 1}, [5.5, 7, 6]),
        (CLEAN, "index = 'year'", {"index": "year"}, FLOW),
        ("x,y\n1,5\n2,7\n3,6\n", "index = false", {"index": False}, [[1, 5], [2, 7], [3, 6]]),
        ("n,y\na,1\nb,2\nTotal,3\n", r"skip = \[-1\]", {"skip": [-1]}, [1, 2]),
        ("n,y\na,1\nb,2\nTotal,3\n", r"skip = \[\]", {"skip": []}, [1, 2, 3]),
        ("y\n-\n1\n2\n", "units or missing", {"skip": [2]}, [1, 2]),
        ("0,1\n1.5,2\n", "header = true", {"header": True}, [[1.5, 2]]),
        ("0,1\n1.5,2\n", "header = false", {"header": False}, [[0, 1], [1.5, 2]]),
        ("n,2019,2020\na,1,2\n", "header = true", {"header": True}, [[1, 2]]),
        ("y\n<0.1\n2\n", "line 2, '<0.1'", {"missing": ["<0.1"]}, [NAN, 2]),
        ("y\n1\n#DIV/0!\n-999", "line 3", {"missing": ["#DIV/0!", -999]}, [1, NAN, NAN]),
        ("a,b\n1,2\n3,4,5\n6,8\n", "Line 3 has 3 cells", {"skip": [3]}, [[1, 2], [6, 8]]),
        ("débit\n1\n".encode("cp1252"), "set encoding", {"encoding": "cp1252"}, [1]),
        ("y\n1\n".encode("utf-16"), "set encoding", {"encoding": "utf-16"}, [1]),
    ],
)
def test_a_doubt_names_the_setting_that_settles_it(read, text, message, settings, values):
    with pytest.raises(lf.InputError, match=message):
        read(text)
    assert_array_equal(read(text, **settings), np.array(values, dtype=float), strict=True)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("", {}, "no data"),
        ("a,b\n", {}, "no rows of numbers"),
        ("y\n1\ninf\n", {}, "line 3, 'inf'"),
        ("y\n1\n2\noops\n", {}, "line 4, 'oops'"),
        ("a,b\n12%,1\n13%,2\n", {}, "line 2, '12%'"),
        ("x,y\n1,2,5\n2,3,5\n", {}, "needs quotes"),
        ("a;b\n1,5;2.25\n", {}, "decimal mark differs"),
        ('y,note\n1,"wet\n2,dry\n', {}, "Close the open quote"),
        (CLEAN, {"columns": "flwo"}, "Did you mean 'flow'"),
        (CLEAN, {"columns": 3}, "no column 3"),
        ("1,2\n3,4\n", {"columns": "y"}, "No line names"),
        ("y,y\n1,2\n", {"columns": "y"}, "Columns 1 and 2"),
        (CLEAN, {"columns": 1.5}, "columns must be"),
        (CLEAN, {"index": 0}, "no column 0"),
        (CLEAN, {"separator": "tab"}, "one character"),
        (CLEAN, {"separator": "\n"}, "one character"),
        (CLEAN, {"decimal": ";"}, "decimal must be"),
        (CLEAN, {"skip": 2}, "skip must list"),
        (CLEAN, {"header": "yes"}, "header must be"),
        (CLEAN, {"empty_rows": "mising"}, "Did you mean 'missing'"),
        (CLEAN, {"encoding": "ansi-ish"}, "set encoding"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, text, settings, message):
    with pytest.raises(lf.InputError, match=rf"data\.csv: .*{message}"):
        read(text, **settings)


def test_columns_keep_the_order_and_spelling_asked_for(read):
    table = read("# Noise Std,B,c\n1,2,3\n", ["b", "noise_std"])
    assert (table.tolist(), table.columns.tolist()) == ([[2, 1]], ["b", "noise_std"])
    assert read(CLEAN, [2]).shape == (3, 1)


def test_other_columns_settle_the_decimal_mark_but_raise_no_doubt(read):
    assert read("x;y\n0,5;1,120\n1;2,500\n", "y").tolist() == [1.12, 2.5]
    assert read("x;y\n7;1,120\n8;2,500\n", "x").tolist() == [7, 8]


def test_labels_survive_copies_but_not_arithmetic(read):
    table = read(CLEAN, index="year")
    for twin in copy.copy(table), pickle.loads(pickle.dumps(table)):
        assert lf.checks.labels_of(twin) == lf.checks.labels_of(table)
    assert type(table + 1) is np.ndarray
    assert type(table.mean()) is np.float64
    assert table[::-1].index is None


@given(
    st.lists(st.tuples(*[st.floats(allow_infinity=False)] * 2), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("|", ".")]),
)
def test_what_pandas_writes_is_read_exactly(read, rows, style):
    frame = pd.DataFrame([(0.5, 1.0), *rows], columns=["a", "b"])
    assert_array_equal(read(frame.to_csv(sep=style[0], decimal=style[1])), frame.to_numpy())


@given(st.lists(st.sampled_from([*'\n\n\n,,;\t "#-.', "1", "0", "2.5", "y", "NA"]), max_size=14))
def test_any_text_is_read_or_refused(read, pieces):
    for columns in None, "y":
        try:
            assert read("".join(pieces), columns).size
        except lf.InputError:
            continue
