import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import leastfav as lf
from leastfav.problems import read_csv
from leastfav.problems.reader import bulk, numerals
from leastfav.problems.reader.numerals import parse

NAN = np.nan
CLEAN = "year,flow\n1871,1120.5\n1872,-9.25\n1873,0.125\n"
FLOW = [1120.5, -9.25, 0.125]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
YEARS = "country,1990,2000,2005\nA,11,12,13\nB,4,5,6\n"
REPORT = """Reference data, in the layout of a standards body
Dataset Name:  Nile           (Nile.dat)

File Format:   ASCII
               Starting Values   (lines 11 to 12)
Data:          1 Response  (y = flow)
               3 Observations
               2 Parameters (b1 and b2)
               y = b1*(1-exp[-b2*x])  +  e
        Start 1     Start 2           Parameter     Standard Deviation
  b1 =   500         250           2.3894212918E+02  2.7070075241E+00
  b2 =     0.0001      0.0005      5.5015643181E-04  7.2668688436E-06

Residual Sum of Squares:                    1.2455138894E-01
Degrees of Freedom:                                1

Data:   flow            year
      1120.5E0      1871
        -9.25E0     1872
         0.125E0    1873
"""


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
    "per cent signs": "% Nile, 3 years\n" + CLEAN.replace("1872", '% a 5" gauge, "new\n1872'),
    "a row that is commented out": CLEAN.replace("1872", "# 1872,5\n1872"),
    "Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "prose and small tables": REPORT,
    "a count of rows": CLEAN + "-----\n(3 rows)\n",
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
        ("My data\n\ny\n1,5\n2\n3,25\n", [1.5, 2, 3.25], None, ["y"]),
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
        ("a,b\nr1,1,2.5\nr2,3,4\n", [[1, 2.5], [3, 4]], ["r1", "r2"], ["a", "b"]),
        ("site,y\nN,1.5\n#2 well,2.5\nS,3\n", [1.5, 2.5, 3], ["N", "#2 well", "S"], ["y"]),
        ("run,y\n#1,1.5\n#2,2.5\n", [1.5, 2.5], ["#1", "#2"], ["y"]),
        (",1990,2000\nA,1,2\nB,3,4\n", [[1, 2], [3, 4]], ["A", "B"], ["1990", "2000"]),
        ("id,Na\ns1,1.5\n", [1.5], ["s1"], ["Na"]),
        ("n,day,y\na,2024-01-31,1\na,2024-02-01,2", [1, 2], ["2024-01-31", "2024-02-01"], ["y"]),
        ("2,5\n5,13.5\n", [[2, 5], [5, 13.5]], None, None),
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
        ("n,y\na,1\nb,2\nTotal,3\n", "totals = false", {"totals": False}, [1, 2, 3]),
        ("n,y\na,1\nb,2\nTotal,3\n", "a total", {"skip": []}, [1, 2, 3]),
        ("n,y\na,1\nb,2\nc,4\nWorld,7\n", "a total", {"skip": [-1]}, [1, 2, 4]),
        ("x,y\n.5,1\n1,2\n2,4\n,7\n", "a total", {"skip": [-1], "columns": "y"}, [1, 2, 4]),
        ("n,y\na,1\na Total,1\nb,2\nb Total,2", r"\[3, -1\]", {"skip": [3, -1]}, [1, 2]),
        (YEARS, "header = true", {"header": True}, [[11, 12, 13], [4, 5, 6]]),
        ("1990,2000\n11,12\n4,5\n", "header = true", {"header": True}, [[11, 12], [4, 5]]),
        ("dose,0.5,1,2\nA,1,2,3\nB,4,5,6", "header", {"header": True}, [[1, 2, 3], [4, 5, 6]]),
        ("n,2020-01,2020-02\nA,1,2\nB,4,5", "header", {"header": True}, [[1, 2], [4, 5]]),
        ("id,2020,all\n7,1,2\n3,4,5", "header", {"header": True, "index": 1}, [[1, 2], [4, 5]]),
        (
            "By year, in tons\n\nn,1990,2000\nA,1,2.5",
            "skip = 2",
            {"skip": 2, "header": True},
            [[1, 2.5]],
        ),
        ("#b,2\na,1\nc,4\n", "comments = false", {"comments": False}, [2, 1, 4]),
        ("dose,100,10\nA,1,2\nB,4,5", "header", {"header": True}, [[1, 2], [4, 5]]),
        ("n,y\na,1\nb,5\nMin,1\nMax,5", r"\[4, -1\]", {"skip": [4, -1]}, [1, 5]),
        ("n,y\na,1\n#b,\nc,4\n", "comments", {"comments": False}, [1, NAN, 4]),
        ("a,b\n1,2\n3\n5,4", "Line 3 has 1 cells", {"skip": [3]}, [[1, 2], [5, 4]]),
        ("a,b\n1,2\n3\n", "one name or several", {"decimal": ","}, [1.2, 3]),
        ("y\n# by eye\n[mg]\noops\n1", "line 4, 'oops'", {"missing": "oops"}, [NAN, 1]),
        ("north,\nsouth,2\n", "header = false", {"header": False}, [NAN, 2]),
        ("sample,conc\ns0,BLQ\ns1,1.5\n", "line 2, 'BLQ'", {"missing": "BLQ"}, [NAN, 1.5]),
        ("s0,lost\ns1,1.5\ns2,2\n", "line 1, 'lost'", {"missing": "lost"}, [NAN, 1.5, 2]),
        ("y\nND\n1.2\n1.5\n", "line 2, 'ND'", {"missing": "ND"}, [NAN, 1.2, 1.5]),
        ("ND\n1.2\n1.5\n", "line 1, 'ND'", {"missing": "ND"}, [NAN, 1.2, 1.5]),
        ("flow rate\noops\n1.2\n", "line 2, 'oops'", {"missing": "oops"}, [NAN, 1.2]),
        ("My data\ny\n1.2\n", "skip = 1", {"skip": 1}, [1.2]),
        ("runs,2\n\nn,y\na,1.5\nb,2\n", "skip = 2", {"skip": 2}, [1.5, 2]),
        ("a,b\n1,2\n\nx,y,z\n1,2,3\n7,5,6", "skip = 3", {"skip": 3}, [[1, 2, 3], [7, 5, 6]]),
        ("n,y\na,1\n#b,2\nc,4\n", "comments = true", {"comments": True}, [1, 4]),
        ("n,y\na,1\n%b,2\nc,4\n", "comments = false", {"comments": False}, [1, 2, 4]),
        ("a,b\nr1,1,2\nr2,3,4\n", "index = 1", {"index": 1}, [[1, 2], [3, 4]]),
        ("n,y\na,1\nb,2\nNew York\n", "Line 4 has 1 cells", {"skip": [-1]}, [1, 2]),
        ("y\n1\nx\nx\n2\nx", "line 3", {"skip": ["3-4", -1]}, [1, 2]),
        ("y\n-\n1\n2\n", "units or missing", {"skip": [2]}, [1, 2]),
        ("0,1\n1.5,2\n", "header = true", {"header": True}, [[1.5, 2]]),
        ("0,1\n1.5,2\n", "header = false", {"header": False}, [[0, 1], [1.5, 2]]),
        ("n,2019,2020\na,1,2\n", "header = true", {"header": True}, [[1, 2]]),
        ("y\n<0.1\n2\n", "line 2, '<0.1'", {"missing": ["<0.1"]}, [NAN, 2]),
        ("y\n1\n#DIV/0!\n-999", "line 3", {"missing": ["#DIV/0!", -999]}, [1, NAN, NAN]),
        ("a,b\n1,2\n3,4,5\n6,8\n", "Line 3 has 3 cells", {"skip": [3]}, [[1, 2], [6, 8]]),
        ("débit\n1\n".encode("cp1252"), "set encoding", {"encoding": "cp1252"}, [1]),
        ("y\n1\n".encode("utf-16-le"), "set encoding", {"encoding": "utf-16"}, [1]),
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
        (CLEAN, {"skip": 2.5}, "skip must be"),
        (CLEAN, {"header": "yes"}, "header must be"),
        (CLEAN, {"empty_rows": "mising"}, "empty_rows must be"),
        (CLEAN, {"colums": "flow"}, "Did you mean 'columns'"),
        (CLEAN, {"encoding": "hex"}, "set encoding"),
        ('y,note\n1,"\n2,"\n3,dry\n', {}, "Close the open quote"),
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


@st.composite
def files(draw):
    """A table in some dialect: the text, the numbers in it, and whether it must be read."""

    def pick(*choices):
        return draw(st.sampled_from(choices))

    separator, decimal = pick(",.", ";,", ";.", "\t.", "\t,", "|.", " .")
    width, quote = draw(st.integers(1, 3)), pick("", '"')
    cell = st.integers(-3000, 3000) | st.floats(-1e9, 1e9) | st.just(NAN)
    values = [*draw(st.lists(st.lists(cell, min_size=width, max_size=width), max_size=4))]
    values += [[0.1234] * width] * 2
    label = pick(None, "s{}", "2024-01-1{}", "#{}well", "{}")
    gap = pick("NA", "#N/A", *[""] * (separator != " " and label is not None))
    rows = [[gap if x != x else repr(x).replace(".", decimal) for x in row] for row in values]
    if word := pick(None, None, "BLQ", "ND", "<0.1", "oops"):
        rows[draw(st.integers(0, len(rows) - 1))][0] = word
    titles = pick(["y", "conc", "Na"], ["1990", "2000", "2005"], *[None] * (word != "oops"))
    assume(titles or label or width > 1 or decimal == ".")  # 1,5 alone is two numbers
    if years := titles and titles[0] == "1990":
        assume(word != "oops" and not any(1600 < x < 2200 for row in values for x in row))
    if label:
        rows = [[f"{quote}{label.format(i * i)[:10]}{quote}", *row] for i, row in enumerate(rows)]
    lines = [separator.join(row) for row in rows]
    if comment := pick(None, "# checked twice, by eye", "% see page 4"):
        lines.insert(draw(st.integers(0, len(lines))), comment)
    if titles:
        lines.insert(0, separator.join(["id"] * bool(label) + titles[:width]))
    total = separator.join(["Total", *["7"] * (width - (not label))])
    above = pick("", "Results of the second trial\n\n", "# made on 2024-01-02\n")
    below = pick("", "\n\nSource: our own work", f"\n{total}")
    text = (above + "\n".join(lines) + below + pick("", "\n")).replace("\n", pick("\n", "\r\n"))
    ordinary = titles and not (years or word or total in below or (width == 1 and not label))
    return text.encode(pick("utf-8", "utf-8-sig", "utf-16")), values, label, word, ordinary


@given(files())
@settings(max_examples=300)
def test_a_table_is_read_whole_or_refused(read, file):
    text, values, label, word, ordinary = file
    try:
        table = read(text, index=1 if label else False)
    except lf.InputError as error:
        assert not ordinary or "a total" in str(error)  # noqa: PT017
    else:
        assert not word
        assert_array_equal(np.reshape(table, (len(table), -1)), values)


def large(separator, decimal, label, *odd):
    values = np.random.default_rng(0).normal(size=(3000, 2))
    values[5::97, 0] = values[7::89] = NAN
    frame = pd.DataFrame(values, [label.format(i) for i in range(3000)], ["a", "b"])
    gap = "NA" if separator == " " else ""
    lines = frame.to_csv(sep=separator, decimal=decimal, na_rep=gap, index_label="id").split("\n")
    return "\r\n".join(["A title", "", *lines[:1500], *odd, *lines[1500:], "Source: us"]), frame


@pytest.mark.parametrize("label", ["{}", "row{}", "a, b{}"])
@pytest.mark.parametrize("style", [",.", ";,", "\t.", " ."])
def test_a_large_regular_file_is_read_in_bulk(read, monkeypatch, style, label):
    text, frame = large(*style, label)
    lengths = []
    monkeypatch.setattr(numerals, "parse", lambda x, *y: lengths.append(len(x)) or parse(x, *y))
    table = read(text, index="id")
    assert_array_equal(table, frame)
    assert list(map(str, table.index)) == list(frame.index)
    assert max(lengths) < 100


@pytest.mark.parametrize(
    "odd",
    [
        *("", ",,", "# a remark", "# r,1,2", "#2,1,2", "id,a,b", "r,ND,1", "r,inf,1", "r,1"),
        *("r,1,2,3", 'r,"1,234.5", 2 ', '"r\n1",1,2', "r,,", ",1,2", "\x20"),
    ],
)
@pytest.mark.parametrize("label", ["{}", "row{}"])
def test_an_odd_line_counts_the_same_in_a_large_file(read, monkeypatch, odd, label):
    def outcome():
        try:
            table = read(large(",", ".", label, odd)[0], index="id")
        except lf.InputError as error:
            return str(error)
        return table.tobytes(), table.labels

    in_bulk = outcome()
    monkeypatch.setattr(bulk, "cuts", lambda *_: ())
    assert in_bulk == outcome()


@pytest.mark.parametrize("index", [None, "id", False])
@pytest.mark.parametrize(
    ("title", "dates"),
    [
        ("when", "2023-12-30 2023-12-31 2024-01-01"),
        ("when", "30.12.2023 31.12.2023 01.01.2024"),
        ("when", "12/30/23 12/31/23 1/1/24"),
        ("when", "30-Dec-2023 31-Dec-2023 01-Jan-2024"),
        ("when", "2023Q3 2023Q4 2024Q1"),
        ("when", "2023M11 2023M12 2024M01"),
        ("when", "2023-W51 2023-W52 2024-W01"),
        ("when", "1871 1872 1873"),
        ("when", "20231229 20231230 20231231"),
        ("Year", "2023.5 2023.75 2024"),
        ("Time (s)", "1700000000 1700000060 1700000120"),
        ("Date", "45290 45291 45292"),
    ],
)
def test_a_dated_series_is_never_filtered_backwards(read, title, dates, index):
    def estimate(dates):
        rows = (f"{name},{date},{y}\n" for name, date, y in zip("abc", dates, "142", strict=True))
        y = read(f"id,{title},y\n{''.join(rows)}", "y", index=index)
        model = lf.create("state_space", transition=1, process_std="q", noise_std=1)
        return lf.create("bayes", model, lf.Box(q=(1, 2)).grid(2)).estimate(y)

    assert 1 < estimate(dates.split())["q"] < 2
    with pytest.raises(lf.InputError, match="oldest value to its newest"):
        estimate(dates.split()[::-1])


def test_an_empty_line_in_a_long_column_is_no_gap_unasked(read):
    half = '1.5\n""\n' * 5000
    assert np.isnan(read(f"y\n{half}{half}")).sum() == 10_000
    with pytest.raises(lf.InputError, match="Line 10002 is empty"):
        read(f"y\n{half}\n{half}")


def test_a_large_file_with_lines_to_skip_or_a_column_used_twice(read):
    text, frame = large(",", ".", "{}")
    assert_array_equal(read(text, index="id", skip=["1-2", 4, -3]), frame[1:-1])
    assert_array_equal(read(text, index="id", skip=[1504]), frame.drop("1500"))
    assert read(text, "id", index="id").index.tolist() == list(range(3000))


def test_yes_and_no_are_numbers_when_asked_for(read):
    assert_array_equal(read("done\nyes\nNA\nFALSE\n", "done"), [1, NAN, 0])


def test_a_finer_column_of_times_counts_only_among_ties(read):
    def check(days):
        rows = (f"2024-01-0{day},10:{50 - i},1.5\n" for i, day in enumerate(days))
        lf.checks.require_time_order(read(f"date,time,y\n{''.join(rows)}").labels, "y")

    check("1234")
    with pytest.raises(lf.InputError, match="10:50 comes before 10:49"):
        check("1111")


def test_years_label_a_column_that_is_asked_for(read):
    assert read(CLEAN, "flow").index.tolist() == [1871, 1872, 1873]


@given(st.lists(st.sampled_from([*'\n\n\n,,;\t "#-.', "1", "0", "2.5", "y", "NA"]), max_size=14))
def test_any_text_is_read_or_refused(read, pieces):
    for columns in None, "y":
        try:
            assert read("".join(pieces), columns).size
        except lf.InputError:
            continue
