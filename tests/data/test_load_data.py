import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sgdsim import InputError, LimitError, load_data

REAL = Path(__file__).parents[3] / "shared" / "data"
FEATURES, LABELS = [[1.5, 2], [-3, 0.25], [0, 7]], [1, -1, 1]
ROWS = "1.5,2,1\n-3,0.25,0\n0,7,1\n"
CLEAN = "a,b,label\n" + ROWS
WORDS = "yes,1.5,2\nno,-3,0.25\nyes,0,7\n"


def assert_clean(data):
    assert_array_equal(data.features, FEATURES)
    assert_array_equal(data.labels, LABELS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        ROWS,
        WORDS,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Trial of 2024,,\n,,\n\n" + CLEAN + ",,\n",
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        "0,1,target\n" + ROWS,
        "2024 results,,\nBy site\n01/02/2024\n" + CLEAN,
        "# label,a,b\n1,1.5,2\n0,-3,0.25\n1,0,7\n",
        "a;b;label\n1.500;2;1\n-3;0.250;0\n0;7;1\n",
        b"1.5,2,\xed\xe5\n-3,0.25,\xe4\xe0\n0,7,\xed\xe5\n",  # words in Windows-1251
        ",a,class,b\n0,1.5,2,2\n1,-3,1,0.25\n2,0,2,7\n",
        '"a","b","y"\n"1",1.5,2,TRUE\n"2",-3,0.25,FALSE\n"3",0,7,TRUE\n',
        "+1 1:1.5 2:2 # note\n-1 2:0.25 1:-3\n+1 2:7\n",
        "2 0:1.5 1:2\n1 0:-3 1:0.25\n2 1:7\n",
    ],
)
def test_files_as_people_save_them(file, text):
    assert_clean(load_data(file(text)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,,0\n", "line 5, column 2 has an empty cell"),
        (CLEAN + "1,2,\n", "line 5, column 3 has an empty cell"),
        (CLEAN + "1,nan,0\n", "line 5, column 2 has 'nan'"),
        (CLEAN + "1,2\n", "line 5 has 2 cell"),
        ("1,2\n" + ROWS, "line 1 has 2 cell"),
        (CLEAN + "1,2,3\n0,0,0\n", "line 5 has the label 3, one of 3 classes"),
        ("a,b,label\n1,2,\n" + ROWS, "line 2, column 3 has an empty cell"),
        ("id,a,y\nu,,\nv,1,0\nw,2,1\n", "line 2 is below the header"),
        ("yes,,\n" + WORDS, "line 1 may be a row"),
        (WORDS + "#no,1,2\n", "line 4 may be a row"),
        (WORDS + "NA,1,2\n", "line 4 has 'NA' for a label"),
        ("0,1,2\n" + ROWS, "may be a header or a row"),
        ("1,5,0\n0,6,1\n1,7,1\n", "not clear which column"),
        ("a;y\n1,234;0\n2,500;1\n", "decimals or thousands"),
        ("a,b,y\n1,5 kg,0\n2,7 kg,1\n", "line 2, column 2 has '5 kg'.*ignore=2"),
        ("1 1:2\n-1 1:2 1:3\n", "line 2 has an index twice"),
        ("1 1:2\n-1 1:2 3:\n", "line 2 has '3:'"),
        ("1 1:2\n-1 +3:1\n", r"line 2 has '\+3:1'"),
        ("1 1:2\n-1 3:1:2\n", "line 2 has '3:1:2'"),
        ("1 1:2\n-1 3:1e999\n", "line 2 has '3:1e999'"),
        ("1 1:2\nnan 3:1\n", "line 2 has 'nan'"),
        ("1 1:2\n#N/A 3:1\n", "line 2 begins with '#N/A'"),
        ("1# 1:2\n", "no column of plain numbers"),
        ("a,b,y\n" + "1,2,no\n" * 3 + '1,2," "\n', "line 5, column 3 has an empty cell"),
        ("a;y\n987;0\n2.500;1\n", "line 3 has '2.500', whose point may mark"),
        ('a,b,y\n"1,070.5",1,0\n"2,000.5",2,1\n', "line 2, column 1 .* no thousands"),
        ("2019,2020,label\n" + ROWS, "line 1, column 3 has 'label'.*header=True"),
        ("kind,2019,2020\n" + WORDS, "line 1 alone has the label 'kind'"),
        ("#no,1,2\n" + WORDS, "line 1 may be a row"),
        ("1;2;yes\n" + ROWS, "line 1 has 1 cell"),
        ("Yes,1,2\nyes,3,4\nyes,5,6\n", "line 1 has the label 'Yes', and others have 'yes'"),
        ("Title\nyes 1:2\nno 1:3\n", "line 1 may be a title"),
        ("a,b,label\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_refusals_give_the_place(file, text, message):
    with pytest.raises(InputError, match=message):
        load_data(file(text), binary=True)


@pytest.mark.parametrize(
    ("row", "last", "message"),
    [
        ("1,2.5,0", "1,2.5,0,7", "has 4 cell"),
        ("1,2.5,0", "1,inf,0", "has 'inf'"),
        ("1,2.5,0", '1,"2,5",0', "whose comma"),
        ("1;2.5;0", "1;2,5;0", "whose comma"),
        ("1,2.5,no", "1,2.5,no,7", "has 4 cell"),
        ("1,2.5,no", "1,2.5, ", "has an empty cell"),
        ("1 1:2 2:3", "1 1:2 2:x", "has '2:x'"),
        ("1 1:2 2:3", "1 2:1 1:1 2:-1", "has an index twice"),
    ],
)
def test_a_fault_deep_in_a_long_file_gives_its_line(file, row, last, message):
    with pytest.raises(InputError, match=f"line 20001.* {message}"):
        load_data(file(f"{row}\n" * 20_000 + f"{last}\n{row}\n"))


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", " "])
def test_words_keep_their_commas_and_lose_their_quotes(file, separator):
    text = 'a|b|label\n1.5|2|"yes,sir"\n-3|0.25|no\n0|7|"yes,sir"\n'
    data = load_data(file(text.replace("|", separator)))
    assert_clean(data)
    assert data.positive == "yes,sir"


def test_a_row_is_not_lost_for_an_identifier_that_begins_like_a_comment(file):
    with pytest.raises(InputError, match="line 2 may be a row"):
        load_data(file("id,a,label\n#1,2,0\n2,4,1\n3,6,0\n"), ignore="id")


def test_a_header_of_numbers_can_be_declared(file):
    assert_clean(load_data(file("kind,2019,2020\n" + WORDS), header=True, ignore=None))
    with pytest.raises(InputError, match="header must be True"):
        load_data(file(CLEAN), header="no")


@pytest.mark.parametrize("size", ["1e200", "1e-200"])
def test_standardising_does_not_wipe_out_a_feature(file, size):
    with pytest.raises(InputError, match="variance of feature 2"):
        load_data(file(f"a,b,y\n1,{size},0\n2,0,1\n"), standardise=True)


def test_compression(file, tmp_path):
    for suffix, module in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        packed = module.compress(CLEAN.encode())
        assert_clean(load_data(file(packed, f"rows.{suffix}")))
        with pytest.raises(InputError, match="cut short"):
            load_data(file(packed[:-9], f"rows.{suffix}"))
    with zipfile.ZipFile(tmp_path / "rows.zip", "w") as archive:
        archive.writestr("rows.csv", CLEAN)
    assert_clean(load_data(tmp_path / "rows.zip"))


def test_npz_is_never_unpickled(tmp_path):
    np.savez(path := tmp_path / "rows.npz", X=FEATURES, y=["b", "a", "b"])
    assert_clean(load_data(path))
    np.savez(path, X=FEATURES, y=np.array(LABELS, object))
    with pytest.raises(InputError, match="never unpickled"):
        load_data(path)


def test_a_wide_sparse_file_is_refused(file):
    with pytest.raises(LimitError, match="line 2 has the index 9,000,000,000"):
        load_data(file("1 1:1\n-1 9000000000:1\n"))


def test_columns_and_classes_can_be_chosen(file):
    path = file("id,kind,a,b\nu,3,1.5,2\nv,1,-3,0.25\nw,2,0,7\n")
    assert load_data(path, label="kind", ignore="id").labels.tolist() == [3, 1, 2]
    data = load_data(path, label=2, ignore=[1], positive="1")
    assert (data.labels.tolist(), data.names) == ([-1, 1, -1], ("a", "b"))


def test_a_split_is_standardised_by_its_training_rows(file):
    path = file("a,b,y\n" + "".join(f"{i},0.1,{i}\n" for i in range(600)))
    data = load_data(path, test_fraction=0.25, standardise=True, intercept=True)
    features, labels = data.held_out
    assert sorted([*labels, *data.labels]) == list(range(600))
    assert_allclose(features[:, 0], (labels - data.labels.mean()) / data.labels.std())
    assert_array_equal(features[:, 1:], [[0, 1]] * 150)


def test_a_test_file_shares_width_and_coding(file):
    data = load_data(file("-1 1:1\n1\n"), test_data=file("1 3:2\n0 1:1\n", "test"))
    assert_array_equal(data.features, [[1, 0, 0], [0, 0, 0]])
    assert_array_equal(data.held_out[1], [1, -1])
    with pytest.raises(InputError, match="column 'b' where"):
        load_data(file(CLEAN), test_data=file("b,a,label\n" + ROWS, "test"))
    with pytest.raises(InputError, match="line 1 has the label 'Yes'"):
        load_data(file(WORDS), test_data=file("Yes,1,2\n", "test"))


@pytest.mark.skipif(not REAL.exists(), reason="the real data sets are not beside the checkout")
def test_real_files():
    peer = pytest.importorskip("sklearn.datasets")
    for name in ("heart_scale", "mushrooms"):
        features, labels = peer.load_svmlight_file(REAL / "libsvm" / name)
        data = load_data(REAL / "libsvm" / name)
        assert_array_equal(data.features, features.toarray())
        assert_array_equal(data.labels > 0, labels == labels.max())
    table = np.loadtxt(path := REAL / "covtype_92962.data.gz", delimiter=",")
    data = load_data(path)
    assert_array_equal(data.features, table[:, :54])
    assert_array_equal(data.labels > 0, table[:, 54] == 2)
