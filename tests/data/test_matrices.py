import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sgdsim import InputError, LimitError, data

MATRIX = [[1.0, -0.3], [-0.3, 0.5]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="H.CSV"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return data.read_matrix(tmp_path / name)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1,-0.3\n-0.3,0.5",
        "\ufeff1,-0.3\r\n\r\n-0.3,0.5\r\n,\r\n",
        "1,-0.3\r-0.3,0.5\r",
        "1;-0,3;\n-0,3;0,5;\n",
        "1\t-0,3\n-0,3\t0,5\n",
        "  1.0e+00  -3E-1\n -.3   0.5 \n",
        '"1","-0,3"\n"-0,3","0,5"\n',
        "1, \N{MINUS SIGN}0.3\n-0.3, 0.5\n",
        "# H\nHessian; run 3, of 2024, final\n\n1,-0.3\n% more\n-0.3,0.5\n",
        "2024 results\na,b\n1,-0.3\n-0.3,0.5\n",
        "sep=;\nx1;x2\n1;-0,3\n-0,3;0,5\n",
        "Größe,b\n1,-0.3\n-0.3,0.5\n".encode("cp1252"),
        ",,\n,1,-0.3\n,-0.3,0.5\n",
        ",0,1\n0,1,-0.3\n1,-0.3,0.5\n",
        "0,1\n1,-0.3\n-0.3,0.5\n",
        "0,1,-0.3\n1,-0.3,0.5\n",
        "Unnamed: 0,0,1\n0,1,-0.3\n1,-0.3,0.5\n",
        "id,a,b\n1,1,-0.3\n2,-0.3,0.5\n",
        ",a,b\na,1,-0.3\nb,-0.3,0.5\n",
        "     0    1\n0  1.0 -0.3\n1 -0.3  0.5\n",
        '"","V1","V2"\n"1",1,-0.3\n"2",-0.3,0.5\n',
        '"V1" "V2"\n"1" 1 -0.3\n"2" -0.3 0.5\n',
    ],
)
def test_a_matrix_as_people_save_it(read, text):
    assert_array_equal(read(text), MATRIX)


@pytest.mark.parametrize(
    "text",
    [
        "2,0.5",
        "2\n0.5\n",
        "2;0,5",
        "eigen value\n2\n0.5",
        ",0\n0,2\n1,0.5",
        '"x"\n"1" 2\n"2" 0.5',
        'Run 3\n""\nvalue\n2\n0.5',
        '"2,0"\n"0,5"',
    ],
)
def test_one_row_or_column_is_a_diagonal(read, text):
    assert_array_equal(read(text), [2, 0.5])


@pytest.mark.parametrize("title", ["", "Hessian\n", "a,b\n"])
def test_a_first_column_that_happens_to_count_is_kept(read, title):
    assert_array_equal(read(title + "1,2\n2,5"), [[1, 2], [2, 5]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1.O,0.3\n0.3,0.5", "line 1 has '1.O'"),
        ("x,0.3\n0.3,0.5", "line 1 has 'x'"),
        ("NA\n1\n2", "line 1 has 'NA'"),
        ("O.5\n1\n2", "line 1 has 'O.5'"),
        ("1\n#DIV/0!\n2", "line 2 has '#DIV/0!'"),
        ('1\n""\n2', "line 2 has an empty cell"),
        ("1,,2", "line 1 has an empty cell"),
        ("a,b,c\n1,2,", "line 2 has 2 cell"),
        ("1,0.3\n\n0.3", "line 3 has 1 cell"),
        ("1,2\n3", "line 2 has 1 cell"),
        ("value\nabout 1.5\n2", "line 2 has 'about 1.5'"),
        ('value\n""\n2', "line 2 has an empty cell"),
        ("a,1\nb,0.3,0.5", "line 2 has 3 cell"),
        ("1,1e999", "line 1 has '1e999'"),
        ("1,234;5", "line 1 has '1,234', whose comma"),
        ("1.234;0,5", "line 1 has '0,5', whose comma"),
        ("1.234;5", "line 1 has '1.234', whose point"),
        ("1'234.5,5", "no thousands separators"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 5\n2 2 3", "Matrix Market"),
        ("1,05\n0,5", "line 1 has '1,05'"),
        ("0\n1\n0.5", "line 1 is '0', which may be a header"),
        ("0,1\n1,0.5", "line 1 is '0,1', which may be a header"),
        ("1,5\n0,5\n0,25", "3 x 2.*decimal commas"),
        ("a,b\n", "no plain numbers"),
        ("", "no plain numbers"),
        ("1,2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubt_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=f"H.CSV: .*{cause}"):
        read(text)


def test_npy(tmp_path, read):
    path = tmp_path / "H.npy"
    np.save(path, MATRIX)
    whole = path.read_bytes()
    assert_array_equal(read(whole, "H.NPY"), MATRIX)
    for damaged in whole[:-3], whole[:20], b"", b"1,2":
        with pytest.raises(InputError, match="damaged"):
            read(damaged, "H.npy")
    for stored in np.array([{}]), np.array(["1"]), np.array([1j]), np.ones((2, 2, 2)), [np.nan]:
        np.save(path, stored)
        with pytest.raises(InputError):
            data.read_matrix(path)


def test_size_limit(read):
    with pytest.raises(LimitError, match="32 MiB"):
        read(b"1" * (data.MAX_BYTES + 1))


@pytest.mark.parametrize(
    "text", ["1,-0.3;-0.3,0.5", "[1 -.3; -.3 .5]", "[[1, -0.3], [-0.3, 0.5]]", "1,-3e-1;-.3,.5;"]
)
def test_typed_matrix(text):
    assert_array_equal(data.parse_matrix(text), MATRIX)


@pytest.mark.parametrize("text", ["1,,2", "1,2;3", "", "1,x", "harmonik", "absent.csv"])
def test_mistyped_matrix(text):
    with pytest.raises(InputError):
        data.parse_matrix(text)


def test_spectra():
    assert_allclose(data.spectrum("identity", 2), [1, 1])
    assert_allclose(data.spectrum("Harmonic", 3), [1, 1 / 2, 1 / 3])
    assert_allclose(data.spectrum("power:2", 3), [1, 1 / 4, 1 / 9])
    assert_allclose(data.spectrum("condition:1e4", 3), [1, 1e-2, 1e-4])
    for name in "power", "power:-1", "condition:0.5", "harmonic:2":
        with pytest.raises(InputError, match=name):
            data.spectrum(name, 3)
