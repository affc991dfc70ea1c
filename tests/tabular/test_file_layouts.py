"""Separators, comments, rules and units, and the advice in the errors about them."""

import pytest

from depthdensity.study.datasets import check_dataset_entry, load_rows_and_folds
from depthdensity.tabular.fields import DEFAULT_MISSING_MARKERS
from depthdensity.tabular.raw_table import read_raw_table

ROWS = [["1.5", "20"], ["2.5", "31"], ["-3", "10"], ["0.5", "7"]]
BODY = "".join(f"{x},{y}\n" for x, y in ROWS)


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, header=None, separator=None):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_raw_table(tmp_path / "t.csv", header, DEFAULT_MISSING_MARKERS, separator)

    return write_and_read


def get_rows(table):
    return [list(row) for row in zip(*(c.to_pylist() for c in table.columns), strict=True)]


@pytest.mark.parametrize(
    ("header", "line", "expected"),
    [
        ("x,y,z\n", "0.1,-1.2,0|1", ["0.1", "-1.2", "0|1"]),
        ("x,y,z\n", '0.1,-1.2,"Smith, J.; 1990; N"', ["0.1", "-1.2", "Smith, J.; 1990; N"]),
        ("", '0.1,-1.2,"Smith, J.; 1990; N"', ["0.1", "-1.2", "Smith, J.; 1990; N"]),
        ("", '26.1  29.6\t"item 0"', ["26.1", "29.6", "item 0"]),
        ("x  y\tz\n", '26.1  29.6\t"item 0"', ["26.1", "29.6", "item 0"]),
        ("item name\tx\n", "item 0\t26.1", ["item 0", "26.1"]),
        ("x\tpair\n", "1.5\t3 4", ["1.5", "3 4"]),
        ("", "a;1,5", ["a", "1,5"]),
        ("", "1,5;2,5", ["1,5", "2,5"]),
        ("", "1,5 2,5", ["1,5", "2,5"]),
        ("", "1.5, 2, 3", ["1.5", "2", "3"]),
        ("", "$1,234.5;2.5", ["$1,234.5", "2.5"]),
        ("a, cm;b, kg\n", "1,5;2,5", ["1,5", "2,5"]),
        ("city;kind\n", "New York;big", ["New York", "big"]),
        ("", "1st class,yes", ["1st class", "yes"]),
        ("sex kind\n", "male big", ["male", "big"]),
        ("#,x\n", "#12,1.5", ["#12", "1.5"]),
        ("y,x\n", "#N/A,1.5", ["#N/A", "1.5"]),
        ("y,x\n", "# 12,1.5", ["# 12", "1.5"]),
    ],
)
def test_rows_are_split_by_the_consistent_separator(read_text, header, line, expected):
    assert get_rows(read_text(header + f"{line}\n" * 4, bool(header))) == [expected] * 4


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("x,y\ncm,kg\n" + BODY, "line 2, a row of units under the header (cm, kg)"),
        ("x,y\n,%\nAvg,Max\n" + BODY, "line 3, a row of units"),
        ("x,y\n-,-\n" + BODY, "line 2, a row of units"),
        ("x,y\n---,---\n[cm],[10^9/L]\n" + BODY, "line 2, a rule"),
        ("=====\nx,y\n-----\n" + BODY + "=====\n", "lines 1, 3, 8, each a rule"),
        ("x | y\n--+--\n" + BODY.replace(",", " | "), "line 2, a rule"),
        ("x   y\n--- ---\n" + BODY.replace(",", "  "), "line 2, a rule"),
        ("x,y\n" + BODY.replace("\n", "\n--\n") + "--\n", "lines 3, 5, 7, 9-10, each a rule"),
        ("# a, b\n#c, d\nx,y\n" + BODY, "lines 1-2, each a comment"),
        ("x,y\n" + BODY.replace("-3", "#9.5,1\n# 2.5, then\n-3") + "# end\n", "4-5, 8, each a"),
        ("# one; 2; three\n" * 500 + "x,y\n" + BODY, "lines 1-500, each a comment"),
    ],
    ids=lambda text: text[:20],
)
def test_units_rules_and_comments_are_skipped_with_a_note(read_text, text, note):
    table = read_text(text)
    assert (table.names, get_rows(table)) == (["x", "y"], ROWS)
    assert note in " ".join(table.notes)


@pytest.mark.parametrize("separator", ",\t ")
def test_comment_above_a_headerless_table(read_text, separator):
    table = read_text("# run 3, by the lab\n" + BODY.replace(",", separator), header=False)
    assert get_rows(table) == ROWS
    assert get_rows(read_text("# run 3 of 5\n" + BODY.replace(",", separator))) == ROWS


@pytest.mark.parametrize("row", ["NA,NA", "<LOD,<LOD", "BDL,ND", "oops,3", "***,***"])
def test_first_row_of_data_is_not_taken_for_units(read_text, row):
    assert get_rows(read_text(f"x,y\n{row}\n{BODY}"))[0] == row.split(",")


@pytest.mark.parametrize(
    ("text", "advice", "options", "first_row"),
    [
        ("0.1,1.2,0|1\n" * 3, "--separator comma", {"separator": "comma"}, ["0.1", "1.2", "0|1"]),
        ("Survey\n" + BODY, "--header no", {"header": False}, ROWS[0]),
        ("x\n1,5\n2,5\n", "--separator semicolon", {"separator": "semicolon"}, ["1,5"]),
    ],
)
def test_advised_option_reads_the_file(read_text, text, advice, options, first_row):
    with pytest.raises(ValueError, match=advice):
        read_text(text)
    assert get_rows(read_text(text, **options))[0] == first_row


def test_ragged_row_can_be_commented_out(read_text):
    with pytest.raises(ValueError, match=r"line 6 has 1 fields.*start the line with #"):
        read_text(f"x,y\n{BODY}(4 rows)\n")
    assert get_rows(read_text(f"x,y\n{BODY}#(4 rows)\n")) == ROWS


@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize("field", ["a\r\nb", "a\rb", "a\n" + "b" * 2**18], ids=len)
def test_quoted_field_is_preserved(read_text, separator, field):
    table = read_text(f'x,y\r\n1,"{field}"\r\n2,c\r\n'.replace(",", separator))
    assert get_rows(table) == [["1", field], ["2", "c"]]
    assert table.line_numbers.tolist() == [2, 4]


def test_a_study_takes_a_separator(tmp_path):
    (tmp_path / "t.csv").write_text(BODY.replace("\n", ",0|1\n"))
    entry = {"file": tmp_path / "t.csv", "header": False, "separator": "comma"}
    check_dataset_entry(entry)
    assert load_rows_and_folds(entry, "t", 2, 0)["rows"][0].tolist() == [1.5, 20]
    with pytest.raises(ValueError, match="separator must be one of tab, semicolon"):
        check_dataset_entry(entry | {"separator": "colon"})
