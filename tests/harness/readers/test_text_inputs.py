import numpy as np
import pandas as pd
import pytest

from uniqbench.harness.readers.inputs import InputError, ReadOptions, read_array

PAIRS, FRACTIONS, BIG = [[1, 2], [30, -4]], [[1.5, 2.0], [1234.5, -0.25]], 2**53 + 1


@pytest.fixture
def read(tmp_path):
    def read(text, **asked):
        (tmp_path / "X.CSV").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_array(tmp_path / "X.CSV", ReadOptions(**asked), read.notes.append)

    read.notes = []
    return read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n30,-4", PAIRS),
        ("\ufeff1;2\r\n30;-4\r\n", PAIRS),
        ("a\tb\r1\t2\r30\t-4\r", PAIRS),
        ("  1   2\n 30  -4\n", PAIRS),
        ("a | b\n1 | +2\n30 | −4\n", PAIRS),
        ('"a, x", "b\nmore"\n"1", "2"\n"30", "-4"\n', PAIRS),
        ("Export 2024, part 1\nRows: 2\n\na,b\n1,2\n\n,\n30,-4\n\n", PAIRS),
        ("Export,,\nYear,2024,\na,b,\n1,2,\n30,-4,\n", PAIRS),
        ("Edges\n\n1,2\n30,-4\n", PAIRS),
        ("# MatrixMarket edges\n1 2\n30 -4\n", PAIRS),
        ("sep=;\na;b\n1;2;\n30;-4;\n", PAIRS),
        ("# 5,6\n1,2 # first\n% 7,8\n30,-4\n// end\n", PAIRS),
        (",a,b\n0,1,2\n1,30,-4\n", PAIRS),
        ("x1,x2\n1,2\n30,-4,,\n", PAIRS),
        ("a,b\n1,2,\n30,-4,\n", PAIRS),
        ("Edge list\n1 2 3\n1 5 6\n", [[1, 2, 3], [1, 5, 6]]),
        ("Edges, 2024\n\n1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("x,y\nNA,NA\n0.5,1\n", [[np.nan, np.nan], [0.5, 1]]),
        (",0.5\n1.5,2\n", [[np.nan, 0.5], [1.5, 2]]),
        ("0,1\n2,3\n", [[0, 1], [2, 3]]),
        ("1 234\n5 678\n", [[1, 234], [5, 678]]),
        ("1,2,3\n", [[1, 2, 3]]),
        ("a;b\n1,5;2\n1.234,5;-0,25\n", FRACTIONS),
        ("1,5\t2\n1 234,5\t-0,25\n", FRACTIONS),
        ("1,5 2,0\n1234,5 -0,25\n", FRACTIONS),
        ('"1,5",2\n"1234,5","-0,25"\n', FRACTIONS),
        ('1.5,2\n"1,234.5",-.25\n', FRACTIONS),
        ("0,1\n1.5,2.0\n1.2345E+03,-0.25\n", FRACTIONS),
        ("1.000.000;2.000\n", [[1000000, 2000]]),
        ("1.234,5.678\n", [[1.234, 5.678]]),
        ("Ids of 2024\nid\n7\n007\n", [7, 7]),
        (f"{BIG}\n{-(2**63)}\n", [BIG, -(2**63)]),
        (f"{BIG}.0\n1.0\n", [BIG, 1]),
        (f"{2**64 - 1}\n0\n", np.array([2**64 - 1, 0], "uint64")),
        ("1e23\n1.2345678901234568e+17\n-Inf\nNaN\n", [1e23, 1.2345678901234568e17, -np.inf, np.nan]),
        ("0.5,\nNA,1\n", [[0.5, np.nan], [np.nan, 1]]),
        ('x\n0.5\n""\n', [0.5, np.nan]),
        ('x\n""\n0.5\n', [np.nan, 0.5]),
        ("True\nFALSE\n", [True, False]),
    ],
)
def test_a_table_as_people_save_it(read, text, expected):
    np.testing.assert_array_equal(read(text), np.array(expected), strict=True)


@pytest.mark.parametrize(
    ("text", "cause", "asked", "expected"),
    [
        ("1,234;5\n", "line 1, column 0: '1,234' is ambiguous", {"decimal": ","}, [[1.234, 5]]),
        ("1.234;5\n", "'1.234' is ambiguous", {"decimal": ","}, [[1234, 5]]),
        ("1,234\t5\n", "ambiguous", {"decimal": "."}, [[1234, 5]]),
        ("Price in EUR\n1,5\n2,25\n", "one number or two", {"decimal": ","}, [1.5, 2.25]),
        ("1,05\n2,25\n", "one number or two", {"decimal": "."}, [[1, 5], [2, 25]]),
        ("1,5\n2,5\n3\n", "line 3 has 1 column", {"decimal": ","}, [1.5, 2.5, 3]),
        ("1::2\n30::-4\n", "--separator", {"separator": "::"}, PAIRS),
        ("a:b\n1:2\n30:-4\n", "--separator", {"separator": ":"}, PAIRS),
        ("2\n1 2\n30 -4\n", "--skip-rows 1", {"skip_rows": 1}, PAIRS),
        ("Edges, 2024\n1,2,3\n4,5,6\n", "--skip-rows 1", {"skip_rows": 1}, [[1, 2, 3], [4, 5, 6]]),
        ("Edges\n1 2\n30 -4\n", "--skip-rows 1", {"header": False}, PAIRS),
        ("x\n0,7\n1,7\n", "--row-labels 1", {"row_labels": 1}, [7, 7]),
        (",9\n4,0.5\n6,0.5\n", "--header if", {"header": True}, [0.5, 0.5]),
        (",9\n4,0.5\n6,0.5\n", "--no-header", {"header": False, "columns": ("1",)}, [9, 0.5, 0.5]),
        ("   0  1\n0  1  2\n1 30 -4\n", "ragged: line 1", {"header": True}, PAIRS),
        (",0,1\n0.5,1,2\n1.5,30,-4\n", "--header if", {"header": True}, PAIRS),
        ("id,2024\n1,2\n30,-4\n", "pass --header", {"header": True}, PAIRS),
        ("a,name,b\n1,x y,2\n30,z,-4\n", "line 2, column 'name'", {"columns": ("a", "2")}, PAIRS),
        (f"# id x\n{BIG} 0.5\n", "would be rounded", {"columns": ("id",)}, [BIG]),
        ("Größe;b\n1;2".encode("cp1252"), "--encoding", {"encoding": "cp1252", "columns": ("Größe",)}, [1]),
        ("c,n\n#fff,1\nred,2\n#123,3\n", "'#fff' is not a number", {"columns": ("n",)}, [1, 2, 3]),
        ('n,t\n1,"a\n\n# b"\n2,c\n', "line 2, column 't'", {"columns": ("n",)}, [1, 2]),
        ("1\t2\n30\t-4".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, PAIRS),
    ],
)
def test_a_doubtful_file_is_refused_until_an_option_settles_it(read, text, cause, asked, expected):
    with pytest.raises(InputError, match=cause):
        read(text)
    assert read(text, **asked).tolist() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3\n4,5,6\n7,8", "truncated or ragged: line 3"),
        ("1,2\n3,4\n5,", "line 3, column 1: '' is a missing value"),
        ('"1","2"\n"3","4"\n"5","6', "line 3 opens a quote"),
        ("2\n1 2\n3 4\n5 6\n", "ragged: line 1"),
        ("1,x\n3,4\n5,6\n", "line 1, column 1: 'x'"),
        ("1\n2\noops\n3\n", "line 3.*'oops'"),
        ("1,2\na,b,c\n1,2,3\n4,5,6\n", "ragged: line 1"),
        ("key\n7be0\nc44d\n12\n34\n", "line 2, column 'key': '7be0'"),
        ("key\nabc\n12\n34\n", "line 2, column 'key': 'abc'"),
        ("user key\nc44d\n12\n34\n", "line 2, column 'user key': 'c44d'"),
        ("7be0\n12\n34\n", "line 1, column 0: '7be0'"),
        ("p,q\n>9,>9\n0.5,1\n2,3\n", "line 2, column 'p': '>9'"),
        ("p,q\nlow,high\n0.5,1\n2,3\n", "line 2, column 'p': 'low'"),
        ("p,q\nlow,7\n0.5,1\n2,3\n", "line 2, column 'p': 'low'"),
        ("p,q\noops\n0.5,1\n2,3\n", "line 2 has 1 column"),
        ("name,score\nbob,NA\nal,1.5\n", "line 2, column 'name': 'bob'"),
        ("$5,$6\n0.5,1\n2,3\n", "line 1, column 0"),
        ("0.5,1\n2.5\n3,4\n", "line 2 has 1 column"),
        ("1,2\n3#4,5\n6,7\n", "line 2, column 0"),
        ("#DIV/0!\n1\n", "line 1.*not a number"),
        ("1,5;2.5\n", "'1,5' is not a number where the decimal mark is '.'"),
        (f"{2**64}\n", "does not fit"),
        (f"{2**63}\n-1\n", "does not fit"),
        ("9.007199254740993E+15\n", "would be rounded"),
        ("1e999\n", "does not fit"),
        ("a,b\n", "no table of numbers"),
        ("# nothing\n\n", "no table of numbers"),
    ],
)
def test_nothing_is_dropped_or_rounded_in_silence(read, text, cause):
    with pytest.raises(InputError, match=f"^[^\n]*X.CSV: [^\n]*{cause}[^\n]*$"):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        ("1,2\n30,-4\n\n", PAIRS, None),
        ("My edges\n\na,b\n1,2\n30,-4\n", PAIRS, "skipped the title (line 1), header (line 3)"),
        ("# a b\n1 2\n# c\n30 -4\n", PAIRS, "skipped the comments (lines 1, 3)"),
        ("a,b\n,\n0.5,1\n,\n\n", [[0.5, 1]], "empty rows (lines 2, 4)"),
        ('My ids\n""\nid\n7\n', [7], "title (line 1), header (line 3)"),
        ("sep=,\nid\n7\n", [7], "header (line 2)"),
        ("a\tb\t\n1\t1\t2\t\n2\t30\t-4\t\n", PAIRS, "row labels (column 0)"),
        ("My edges,,\n,,\n,5,6\n0,1,2\n1,30,-4\n", PAIRS, "title (line 1), header (line 3)"),
        ("0.5,1\n,\n2,3\n", [[0.5, 1], [2, 3]], "skipped the empty rows (line 2)"),
        ("a\tb\n1\t1\t2\n2\t30\t-4\n", PAIRS, "skipped the header (line 1), row labels (column 0)"),
        ("a\tb\n4\t1\t2\n9\t30\t-4\n", PAIRS, "row labels (column 0)"),
        ('"a" "b"\n"1" 1 2\n"2" 30 -4\n', PAIRS, "row labels (column 0)"),
        ('"a" "b"\n"4" 1 2\n"9" 30 -4\n', PAIRS, "row labels (column 0)"),
        ("a b\nMazda 1 2\nFiat 30 -4\n", PAIRS, "row labels (column 0)"),
        ('"x"\n"1" 7\n"2" 7\n', [7, 7], "row labels (column 0)"),
        (",5,6\n0,1,2\n1,30,-4\n", PAIRS, "skipped the header (line 1), row labels (column 0)"),
        (",,a,b\n0,0,1,2\n0,1,30,-4\n", PAIRS, "row labels (columns 0, 1)"),
        (",,0,1\nu,0,1,2\nu,1,30,-4\n", PAIRS, "row labels (columns 0, 1)"),
        (",0\n0,7\n1,7\n", [7, 7], "skipped the header (line 1), row labels (column 0)"),
        ("Sizes\n,0\nu,7\nv,7\n", [7, 7], "title (line 1), header (line 2), row labels (column 0)"),
        (",0\n9,7\n4,7\n", [7, 7], "header (line 1), row labels (column 0)"),
        ("0\n7\n7\n", [0, 7, 7], "line 1 is read as data: pass --header"),
        ("0\n7.0\n0.5\n", [7, 0.5], "skipped the header (line 1)"),
        ("1999,2000\n5,6\n", [[1999, 2000], [5, 6]], "line 1 is read as data: pass --header"),
        ("10,20\n0.5,6.0\n", [[10, 20], [0.5, 6]], "line 1 is read as data: pass --header"),
        ("0 1\n0.5 2.0\n", [[0, 1], [0.5, 2]], "line 1 is read as data"),
        ("0,1,2\n0.5,0.25,0.75\n", [[0, 1, 2], [0.5, 0.25, 0.75]], "line 1 is read as data"),
    ],
)
def test_what_is_skipped_or_doubtful_is_said_in_one_line(read, text, expected, note):
    assert read(text).tolist() == expected
    assert [note in line for line in read.notes] == [True] * bool(note)


def test_a_header_without_a_name_for_the_row_labels_shifts_no_column(read):
    assert read("from\tto\n1\t8\t3\n2\t8\t4\n", columns=("from",)).tolist() == [8, 8]


@pytest.mark.parametrize("index", [[0, 1], [8, 3], [0, 0]])
@pytest.mark.parametrize("write", [str, lambda frame: frame.to_csv(index_label=False)])
def test_an_index_without_a_name_is_never_read_as_data(read, write, index):
    text = write(pd.DataFrame(PAIRS, index, ["a", "b"]))
    with pytest.raises(InputError, match="names for 2 of 3 columns; pass --row-labels 1"):
        read(text)
    assert read(text, row_labels=1).tolist() == PAIRS
    assert read(text, row_labels=1, columns=("b",)).tolist() == [2, -4]


def test_no_header_keeps_a_first_row_that_looks_like_pandas_header(read):
    assert read("0,1\n0.5,2.0\n", header=False).tolist() == [[0, 1], [0.5, 2]]
    assert not read.notes


def test_a_row_may_be_longer_than_the_csv_modules_longest_cell(read):
    assert read(("1234567890123456 " * 8000 + "\n") * 2).shape == (2, 8000)


def test_the_last_line_of_a_long_file_counts_as_much_as_the_first(read):
    body = "a,b\n" + "1,2\n" * 140_000
    assert read(body + "3,0.5\n")[[0, -1]].tolist() == [[1, 2], [3, 0.5]]
    with pytest.raises(InputError, match="line 140002, column 'b': 'x'"):
        read(body + "3,x\n")
