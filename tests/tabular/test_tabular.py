import numpy as np
import pytest
from helpers import sample_normal
from numpy.testing import assert_array_equal

from depthdensity.tabular import read_numbers
from depthdensity.tabular.delimited import _split_vectorized
from depthdensity.tabular.missing_codes import detect_missing_codes
from depthdensity.tabular.separators import make_csv_reader

CLEAN_CSV = "x,y,name\n1.5,20,a\n2.25,NA,b\n-3,1e1,c\n0.5,7,d\n"
EXPECTED_ROWS = [[1.5, 20], [-3, 10], [0.5, 7]]
DECIMAL_COMMA_CSV = CLEAN_CSV.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return read_numbers(tmp_path / "t.csv", **options)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        DECIMAL_COMMA_CSV,
        DECIMAL_COMMA_CSV.replace(";", "\t"),
        "sep=;\n" + DECIMAL_COMMA_CSV,
        CLEAN_CSV.replace(",", "\t"),
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        "\n" + CLEAN_CSV.replace("\n", "\n\n,,\n"),
        CLEAN_CSV.replace(",", " , "),
        CLEAN_CSV.replace("\n", ",,\n"),
        CLEAN_CSV.replace("NA", ""),
        CLEAN_CSV.replace("NA", "n/a").replace("-", "\N{MINUS SIGN}"),
        CLEAN_CSV.replace("1.5", '"1.5"').replace(",c", ',"c, and\nmore"'),
        "Survey, wave 2\n\n" + CLEAN_CSV,
        "Survey,,\nExported,2024,\n" + CLEAN_CSV,
    ],
)
def test_csv_dialects_give_the_same_table(read_text, text):
    table = read_text(text)
    assert table.names == ["x", "y"]
    assert table.used_row_mask.tolist() == [True, False, True, True]
    assert_array_equal(table.rows, EXPECTED_ROWS)
    assert table.raw.columns[0].to_pylist() == ["1.5", "2.25", "-3", "0.5"]


def test_a_header_may_leave_a_column_unnamed(read_text):
    assert read_text("x,,y\n1.5,a,2\n2.5,b,1\n").names == ["x", "y"]


def test_no_header(read_text):
    assert_array_equal(read_text(CLEAN_CSV.partition("\n")[2]).rows, EXPECTED_ROWS)
    integers = "2019,2020\n1,5\n3,2\n"
    with pytest.raises(ValueError, match="whether line 1 is a header"):
        read_text(integers)
    assert [len(read_text(integers, header=header).rows) for header in (True, False)] == [2, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN_CSV.replace("-3", "oops"), "line 4: 'oops' in the column 'x'"),
        (CLEAN_CSV.replace("1.5", "oops"), "line 2: 'oops'"),
        (CLEAN_CSV.replace("-3", "inf"), "line 4: 'inf'"),
        (CLEAN_CSV.replace("-3", "1_0"), "line 4: '1_0'"),
        (CLEAN_CSV.replace("-3,", "-3,4,"), "line 4 has 4 fields"),
        (CLEAN_CSV.replace(",c\n", "\n"), "line 4 has 2 fields"),
        (DECIMAL_COMMA_CSV.replace("20", "1.234"), "line 2.*different decimal marks"),
        ('x,y\n"1,234",1.0\n5,2\n'.replace("1.0", "7"), "line 2.*decimals or thousands"),
        ("x,y\n5%,1\n7%,2\n", "line 2: '5%'"),
        ("x\n1,5\n2,5\n3,25\n", "line 1 does not name"),
        ("x,x\n1,2\n3,1\n", "two columns are named 'x'"),
        ("x,y\n", "no rows"),
        ("\n", "empty"),
        ("a,b\nu,v\nw,z\n", "no column of measurements"),
    ],
)
def test_ambiguous_file_error_names_the_cause(read_text, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(text)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 4), ("utf-16", 1), ("utf-16-le", 1)])
def test_other_encodings_are_rejected(read_text, encoding, line):
    with pytest.raises(ValueError, match=f"line {line} has a byte that is not text in the UTF-8"):
        read_text(CLEAN_CSV.replace(",c", ",é"), encoding=encoding)


def test_omitted_columns_are_reported(read_text):
    values = np.random.default_rng(0).normal(size=12)
    text = ",n,ID,day,k,blank,v\n" + "".join(
        f"{i},{i + 7},{i * 5 % 12},2020-01-{i + 10},3,,{v}\n" for i, v in enumerate(values)
    )
    assert read_text(text).omitted_columns == {
        "a row index": ["column1", "n", "ID"],
        "text": ["day"],
        "constant": ["k"],
        "empty": ["blank"],
    }
    assert read_text(text, columns=["V", "n"]).names == ["v", "n"]
    for name, message in [("vv", "did you mean 'v'"), ("day", "line 2"), ("k", "constant")]:
        with pytest.raises(ValueError, match=message):
            read_text(text, columns=[name])


DATA_LINES = "a,1.5,2\nb,2.5,1\nc,4,7\nd,3,3\ne,1,6\nf,8,5\n"


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (DATA_LINES + "Total,20,24\n", 8),
        (DATA_LINES + "\n,20,24\n", 9),
        (DATA_LINES + "MEAN,3.33,4\nSD,2.5,2.4\n", 8),
        ("all,20,24\n" + DATA_LINES, 2),
    ],
)
def test_summary_row_is_rejected(read_text, rows, line):
    with pytest.raises(ValueError, match=f"line {line} looks like a total"):
        read_text("name,x,y\n" + rows)


def test_rows_that_only_resemble_a_summary_are_read(read_text):
    assert len(read_text("name,x,y\n" + DATA_LINES + "g,20,25\n").rows) == 7
    assert len(read_text("grade,x,y\n" + DATA_LINES + "average,2,2\naverage,3,1\n").rows) == 8
    assert len(read_text("x\n2\n-1\n0\n-2\n2\n1\n").rows) == 6


def test_index_column_may_have_a_missing_value(read_text):
    assert read_text("id,x\n1,0.5\n2,0.1\n,0.7\n4,0.2\n").omitted_columns == {"a row index": ["id"]}


def make_graded_csv(format_last_row):
    rows = sample_normal(60, 2).round(1) + 5
    grades = np.tile(["good", "poor"], 30)
    body = "".join(f"{g},{x:.1f},{y:.1f}\n" for g, (x, y) in zip(grades, rows, strict=True))
    return f"grade,x,y\n{body}{format_last_row(rows)}\n"


@pytest.mark.parametrize("word", ["average", "Total", "median"])
def test_category_named_like_a_statistic_is_accepted(read_text, word):
    assert len(read_text(make_graded_csv(lambda rows: f"{word},5.6,4.1")).rows) == 61


def test_summary_row_below_categories_is_rejected(read_text):
    with pytest.raises(ValueError, match="line 62 looks like a total"):
        read_text(make_graded_csv(lambda rows: "Average,{:.2f},{:.2f}".format(*rows.mean(axis=0))))


def make_annotated_csv(notes, separator=","):
    rows = [
        [f"{x:.3f}", f"{y:.3f}", notes.get(i, "ok")]
        for i, (x, y) in enumerate(sample_normal(60, 2), 2)
    ]
    return "".join(separator.join(row) + "\n" for row in [["x", "y", "note"], *rows])


@pytest.mark.parametrize("separator", ",; ")
@pytest.mark.parametrize(
    "notes",
    [
        {22: '"5 inch'},
        {22: '"5 inch', 40: '"7 inch'},
        {22: '"5 inch', 40: '"a quoted note"'},
        {22: '"5', 40: '7"'},
        {22: '"', 23: '"'},
        {61: '"5 inch'},
    ],
)
def test_unmatched_quote_error_names_its_line(read_text, notes, separator):
    with pytest.raises(ValueError, match=f"line {min(notes)} opens a quote"):
        read_text(make_annotated_csv(notes, separator))


def test_quotes_that_merge_no_rows_are_accepted(read_text):
    notes = {5: '5" nail', 9: '"two,\n""long"", lines" ', 20: ' "a, b"', 30: '"1,2,3\nand on"'}
    fields = read_text(make_annotated_csv(notes)).raw.columns[2].to_pylist()
    assert len(fields) == 60
    assert [fields[i - 2] for i in notes] == [
        '5" nail',
        'two,\n"long", lines',
        "a, b",
        "1,2,3\nand on",
    ]


@pytest.mark.parametrize("separator", ",\t ")
def test_vectorized_split_matches_csv_reader(separator):
    tokens = ["1", "é", " ", "\n", separator, separator, '"', '"a"', f'"{separator}"', '""']
    rng = np.random.default_rng(0)
    compared_count = 0
    for _ in range(1000):
        text = "".join(rng.choice(tokens, 6))
        if (rows := _split_vectorized(text, separator)) is not None:
            expected = make_csv_reader(iter(f"{text}\n".splitlines(keepends=True)), separator)
            actual = [[field.strip() for field in row] for row in rows.to_pylist()]
            assert actual == [[field.strip() for field in row or [""]] for row in expected]
            compared_count += 1
    assert compared_count > 30


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("block_size", [50, 333])
def test_result_is_independent_of_block_size(read_text, monkeypatch, separator, block_size):
    text = make_annotated_csv({30: '"one\ntwo\n\nthree"', 45: "é"}, separator).replace(
        "ok\n", " ok \n\n", 20
    )
    single_block = read_text(text)
    monkeypatch.setattr("depthdensity.tabular.delimited.CHARACTERS_PER_BLOCK", block_size)
    many_blocks = read_text(text)
    assert many_blocks.raw.columns == single_block.raw.columns
    assert_array_equal(many_blocks.raw.line_numbers, single_block.raw.line_numbers)
    assert single_block.raw.line_numbers[-1] == text.count("\n")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV.replace(",", " "),
        "  " + CLEAN_CSV.replace(",", "    ").replace("\n", " \n "),
        "A survey of people in wave two\n" + CLEAN_CSV.replace(",", " "),
        "# by the model\n# " + CLEAN_CSV.replace(",", " "),
        '"x" "y" "name"\n"1" 1.5 20 "a b"\n"2" 2.25 NA "b"\n"7" -3 1e1 "c"\n"4" 0.5 7 "d"\n',
        "x\ty\nu\t1.5\t20\nv\t2.25\tNA\nw\t-3\t10\nz\t0.5\t7\n",
    ],
)
def test_whitespace_separators_and_r_and_numpy_headers(read_text, text):
    table = read_text(text)
    assert table.names == ["x", "y"]
    assert_array_equal(table.rows, EXPECTED_ROWS)


def test_space_as_thousands_separator_is_rejected(read_text):
    with pytest.raises(ValueError, match="line 1 does not name"):
        read_text("price\n4 250\n2 100\n7 900\n")


@pytest.mark.parametrize(
    ("name", "start", "is_selected"),
    [
        ("year", 1961, True),
        ("Jahr", 1961, True),
        ("day", 1, True),
        ("age_years", 18, True),
        ("X", 1, False),
        ("patientID", 1001, False),
        ("Sample Number", 20, False),
    ],
)
def test_a_counter_may_be_a_measurement(read_text, name, start, is_selected):
    text = f"{name},v\n" + "".join(f"{start + i},{v}\n" for i, v in enumerate(sample_normal(12)))
    assert (name in read_text(text).names) == is_selected


@pytest.mark.parametrize("text", ["x,y\n1.5,***\n2.5,3\n4.5,1\n***,2\n", "x\n***\n2.5\n4.5\n***\n"])
def test_first_invalid_field_is_reported_and_may_be_declared_missing(read_text, text):
    with pytest.raises(ValueError, match=r"line 2: '\*\*\*'.*--missing='\*\*\*'"):
        read_text(text)
    assert read_text(text, missing=["***"]).rows[:, 0].tolist() == [2.5, 4.5]


@pytest.mark.parametrize(
    ("measurements", "codes"),
    [
        (sample_normal(90), [-9.99]),
        (np.exp(4 + sample_normal(90)).round(1), [-1]),
        (np.arange(90) % 5 + 1, [98, 99]),
    ],
)
def test_undeclared_missing_code_is_reported(read_text, measurements, codes):
    text = "x,y\n" + "".join(
        f"{x:.3f},{i % 7}\n" for i, x in enumerate([*codes * 15, *measurements])
    )
    notices = read_text(text).describe_missing_codes()
    assert sorted(float(notice.split()[3]) for notice in notices) == codes
    declared = read_text(text, missing=[str(code) for code in codes])
    assert (len(declared.rows), declared.describe_missing_codes()) == (90, [])


def test_ordinary_ties_are_not_missing_codes():
    rng = np.random.default_rng(0)
    for column in (
        rng.poisson(0.3, 500),
        rng.random(500) < 0.1,
        rng.integers(-2, 3, 500),
        rng.exponential(50, 500) * (rng.random(500) < 0.3),
        rng.normal(size=500).round(1),
    ):
        assert detect_missing_codes(column.astype(float)) == {}


def test_per_column_missing_code_and_excluded_column(read_text):
    text = "x,y,z\n0,1.5,5%\n2,0,7%\n3,2.5,1%\n"
    assert read_text(text, missing=["Y=0"], exclude=["z"]).rows.tolist() == [[0, 1.5], [3, 2.5]]
    with pytest.raises(ValueError, match="unknown column 'w'"):
        read_text(text, exclude=["w"])
