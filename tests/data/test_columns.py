"""Identifiers, words, missing values and arrays in `load_data`."""

import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

from sgdsim import FiniteSum, InputError, LimitError, load_data

X, Y = np.array([[0.5, 1], [2, 3], [4, 5.5], [6, 7]]), np.array([0, 1, 1, 0])


def sorted_by_class(heading, identifiers):
    rows = "".join(f"{x},{7 * i % 5}.5,{'ab'[i >= 10]}\n" for i, x in enumerate(identifiers))
    return (f"{heading},width,kind\n" if heading else "") + rows


@pytest.mark.parametrize(
    ("heading", "identifiers"),
    [
        ("Id", range(1, 21)),
        ("row.names", range(20)),
        ("PassengerId", range(900, 840, -3)),
        ("sample_id", [f"s{i // 2 * 2 if i < 4 else i}" for i in range(20)]),
        ("No.", range(1, 41, 2)),
        ("name", [chr(97 + i) * 2 for i in range(20)]),
    ],
)
def test_an_identifier_is_left_out_unless_it_is_kept(file, heading, identifiers):
    path = file(sorted_by_class(heading, identifiers))
    data = load_data(path, test_data=file("width,kind\n1.5,a\n", "test.csv"))
    assert (data.names, data.columns["left_out"]) == (("width",), [heading])
    assert load_data(path, test_data=path).held_out[0].shape == (20, 1)
    assert load_data(path, keep=heading, label="kind").names[0].startswith(heading)


@pytest.mark.parametrize(("heading", "first"), [("Nummer", 1), ("", 0), ("year", 2001)])
def test_a_column_that_may_number_the_rows_is_asked_about(file, heading, first):
    path = file(sorted_by_class(heading, range(first, first + 20)))
    with pytest.raises(InputError, match=r"ignore=1 .* keep=1"):
        load_data(path)
    assert load_data(path, keep=1).features.shape == (20, 2)


def test_measurements_are_not_taken_for_identifiers(file):
    rows = "".join(f"{2001 + i},{i * 7 % 23},{i % 3},{i}.5,{i % 2}\n" for i in range(20))
    assert load_data(file("year,NO,site_id,acid,y\n" + rows)).features.shape == (20, 4)


@pytest.mark.parametrize("other", ["rose\u0301 sec", "ros\xe9\xa0sec", "\u200bros\xe9  sec"])
def test_words_that_print_alike_are_one(file, other):
    path = file(f"caf\xe9,e\u0301tat\nros\xe9 sec,ros\xe9 sec\n{other},{other}\nblanc,blanc\n")
    data = load_data(path, label="\xe9tat", positive=other)
    assert (data.labels.tolist(), data.features.tolist()) == ([1, 1, -1], [[1], [1], [0]])


def test_a_finite_sum_also_joins_unicode_forms():
    problem = FiniteSum([1.0, 2, 3], ["ros\xe9", "rose\u0301", "blanc"], "logistic", 1)
    assert problem.labels.tolist() == [1, 1, -1]


@pytest.mark.parametrize("gap", ["NA", "?", "", "nan", "#N/A", "NULL", "None", "."])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_missing_numbers(file, gap, separator):
    text = f"a,label,b\n{gap},0,9\n3,1,{gap}\n4,1,5\n8,{gap},0\n2,0,1\n6,0,{gap}\n"
    path = file(text.replace(",", separator))
    with pytest.raises(InputError, match=r"line 2, column 1 .* 4 of 6 rows.*missing='drop'"):
        load_data(path)
    data = load_data(path, missing="drop")
    assert (data.features.tolist(), data.columns["dropped_rows"]) == ([[4, 5], [2, 1]], 4)
    data = load_data(path, missing="mean")
    assert data.features.tolist() == [[3.75, 9], [3, 5], [4, 5], [2, 1], [6, 5]]
    assert (data.columns["filled"], data.columns["dropped_rows"]) == (["a", "b"], 1)


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("first", ["west,,yes", ",1,yes", "west,1,", "NA,NA,yes", "north,,"])
def test_a_first_row_with_gaps_is_no_header(file, first, header):
    path = file(f"site,a,label\n{first}\nnorth,2,no\nsouth,3,yes\nnorth,4,yes\n?,5,no\n")
    data = load_data(path, missing="drop", header=header)
    assert (data.names, data.columns["dropped_rows"]) == (("site=south", "a"), 2)


def test_means_come_from_the_training_rows_alone(file):
    path = file("a,y\n" + "".join(f"{i * i if i % 3 else ''},{i}\n" for i in range(30)))
    data = load_data(path, missing="mean", test_fraction=0.4)
    mean = np.mean([i * i for i in data.labels if i % 3])
    features, labels = data.held_out
    assert_array_equal(features[:, 0], np.where(labels % 3, labels**2, mean))


def test_an_empty_column_costs_no_rows(file):
    data = load_data(file("a,b,y\n1,,0\n5,NA,1\n"), missing="drop")
    assert (data.features.tolist(), data.columns["left_out"]) == ([[1], [5]], ["b"])
    with pytest.raises(InputError, match="no row is left"):
        load_data(file("a,b,y\n1,,0\n,2,1\n"), missing="drop")
    with pytest.raises(InputError, match="missing must be"):
        load_data(file("a,y\n1,0\n"), missing="zero")


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "false"), ("Yes", "No"), ("T", "F")])
def test_booleans(file, yes, no):
    data = load_data(file(f"flag,all,label\n{yes},{yes},0\n{no},{yes},1\n"))
    assert (data.features.tolist(), data.names) == ([[1, 1], [0, 1]], ("flag", "all"))


def test_a_test_file_gets_the_training_files_indicators(file):
    header = "site,a,age,label\n"
    train = file(header + "north,1,18-25,0\nNone,2,65+,1\nwest,3,65+,1\nwest,4,65+,0\n")
    data = load_data(train, test_data=file(header + "west,5,65+,1\n", "test.csv"))
    assert data.names == ("site=north", "site=west", "a", "age=65+")
    assert data.features.tolist() == [[1, 0, 1, 0], [0, 0, 2, 1], [0, 1, 3, 1], [0, 1, 4, 1]]
    assert data.held_out[0].tolist() == [[0, 1, 5, 1]]
    test = file(header + "east,5,65+,1\n", "test.csv")
    with pytest.raises(InputError, match="line 2 has 'east' in column 'site', which no training"):
        load_data(train, test_data=test)
    assert load_data(train, test_data=test, missing="mean").held_out[0].tolist() == [
        [0.25, 0.5, 5, 1]
    ]


@pytest.mark.parametrize("top", ["", "Survey of 2024\nsmell,cap,kind\n"])
def test_a_table_of_words_alone(file, top):
    path = file(top + "foul,flat,bad\nsweet,bell,good\nfoul,bell,bad\nsweet,flat,good\n")
    data = load_data(path, label="last")
    assert data.features.tolist() == [[0, 1], [1, 0], [0, 0], [1, 1]]


@pytest.mark.parametrize(
    "cell", ["{}%", "${}.50", "{} kg", "2024-01-0{}", "Jan {} 2024", "1:0{}", "USD {}", "({})"]
)
def test_amounts_and_dates_do_not_become_indicators(file, cell):
    rows = "".join(f"{i}.5,{cell.format(i % 4 + 1)},{i % 2}\n" for i in range(12))
    with pytest.raises(InputError, match="line 2, column 2 has"):
        load_data(file("a,b,y\n" + rows))


def test_words_that_cannot_be_coded(file):
    with pytest.raises(InputError, match="'North', and others have 'north'"):
        load_data(file("a,y\nnorth,0\nNorth,1\nnorth,1\n"))
    with pytest.raises(InputError, match="Spell each word in one way"):
        load_data(file("a,y\nnorth,0\nnorth.,1\nnorth,1\n"))
    with pytest.raises(InputError, match="line 2, column 1 has 'unknown'"):
        load_data(file("a,y\n" + "unknown,0\n" * 3 + "1.5,1\n2.5,1\n"))
    rows = "".join(f"a{i % 101},b{i % 150},{i % 2}\n" for i in range(300))
    with pytest.raises(LimitError, match=r"columns 'a', 'b'.* limit is 100"):
        load_data(file("a,b,y\n" + rows))


@pytest.mark.parametrize(
    "text",
    ["a,0.4,0.3,15\nb,0.3,0.2,7\nc,0.5,0.4,9\na,0.6,0.5,10\n", "x,kind,note\n1,a,ok\n2,b,redo\n"],
)
def test_a_doubtful_guess_offers_the_label_option(file, text):
    with pytest.raises(InputError, match="label="):
        load_data(file(text))


def test_libsvm_with_queries_and_gaps(file):
    path = file("1 qid:8 1:0.5 2:4\n0 qid:8 2:6\n1 qid:9 1:nan\n0 qid:9\n")
    with pytest.raises(InputError, match=r"line 3 lacks a value.*missing="):
        load_data(path)
    data = load_data(path, missing="drop")
    assert data.features.tolist() == [[0.5, 4], [0, 6], [0, 0]]
    assert data.columns["left_out"] == ["qid"]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("rows.npy", lambda path: np.save(path, np.column_stack([X, Y]))),
        ("rows.npy", lambda path: np.save(path, np.rec.fromarrays([Y, *X.T], names="y,a,b"))),
        ("rows.npz", lambda path: np.savez(path, inputs=X, targets=Y, names=["a", "b"])),
        ("rows.npz", lambda path: np.savez(path, Y.astype("S"), X)),
        ("rows.mat", lambda path: scipy.io.savemat(path, {"X": X, "y": Y})),
        ("rows.mat", lambda path: scipy.io.savemat(path, {"A": scipy.sparse.csc_array(X), "b": Y})),
    ],
)
def test_arrays(file, tmp_path, name, save):
    save(path := tmp_path / name)
    for source in (path, file(gzip.compress(path.read_bytes()), f"{name}.gz")):
        data = load_data(source)
        assert_array_equal(data.features, X)
        assert_array_equal(data.labels, 2 * Y - 1)
    with pytest.raises(InputError, match=name):
        load_data(file(path.read_bytes()[:-20], name))


def test_among_several_arrays_the_label_must_be_chosen(tmp_path):
    np.savez(path := tmp_path / "rows.npz", inputs=X, kinds=Y, weights=np.ones(4))
    with pytest.raises(InputError, match=r"weights of shape \(4,\).*label="):
        load_data(path)
    assert load_data(path, label="kinds").columns["left_out"] == ["weights"]


def test_a_format_that_is_not_read_is_named(file):
    with pytest.raises(InputError, match="it is a Parquet file"):
        load_data(file(b"PAR1\0", "rows.parquet"))
    assert load_data(file("a\ty\n1\t0\n5\t1\n", "rows.xls")).labels.tolist() == [-1, 1]


def test_labels_compute_as_a_plain_array(file):
    labels = load_data(file("a,y\n1,0\n5,1\n")).labels
    assert (type(labels.mean()), type(-labels)) == (np.float64, np.ndarray)
    assert labels[:1].columns is None
