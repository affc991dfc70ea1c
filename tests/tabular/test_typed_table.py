import re
import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import sample_normal
from numpy.testing import assert_allclose, assert_array_equal

from depthdensity.tabular import read_new_rows, read_numbers, read_training_table
from depthdensity.tabular.column_parser import ColumnParser
from depthdensity.tabular.formatted_numbers import parse_formatted_numbers
from depthdensity.tabular.missing_codes import detect_missing_codes

ROW_COUNT = 120
SHUFFLED = np.random.default_rng(0).permutation(ROW_COUNT)
DATES = pd.Timestamp("2024-01-31") + pd.to_timedelta(SHUFFLED // 2, "D")


@pytest.fixture
def make_parser(tmp_path):
    def write_and_parse(columns, missing=()):
        frame = pd.DataFrame({"x": sample_normal(ROW_COUNT).round(3)})
        frame.assign(**{name: np.resize(columns[name], ROW_COUNT) for name in columns}).to_csv(
            tmp_path / "t.csv", index=False
        )
        return ColumnParser(tmp_path / "t.csv", None, missing)

    return write_and_parse


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (["$26.1", "-$5", "$-1", "($2.50)", None], [26.1, -5, -1, -2.5, np.nan]),
        (["$1,234", "$12"], [1234, 12]),
        (["1.234,50 €", "7 €"], [1234.5, 7]),
        (["1.234 €", "950 €"], [1234, 950]),
        (["26.1%", "1.125 %", "0"], [26.1, 1.125, 0]),
        (["26,1%", "-3%"], [26.1, -3]),
        (["1,234.5", "2 000"], [1234.5, 2000]),
        (["<LOD", "7", "ND", "900"], [3.5, 7, 3.5, 900]),
        (["<0.5", "< 2", "0.7", ">100"], [0.25, 0.25, 0.7, 100]),
        (["<LOD", "0", "0.1"], [-0.1, 0, 0.1]),
        (["$5", "€5"], None),
        (["5%", "0.05"], None),
        (["1,234 kg", "5 kg"], None),
        (["(5)", "6"], None),
        (["<5", ">5"], None),
        (["$5", "free"], None),
    ],
)
def test_formatted_numbers(fields, expected):
    parsed = parse_formatted_numbers(pa.chunked_array([fields]))
    if expected is None:
        assert parsed is None
    else:
        assert_allclose(parsed.values, expected)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("mrn", 7919 * SHUFFLED, "an identifier"),
        ("SEQN", 83732 + 3 * SHUFFLED, "an identifier"),
        ("zip", 10001 + 97 * (SHUFFLED % 30), "a code"),
        ("part", [f"{i:05}" for i in SHUFFLED], "a code"),
        ("seen", DATES.strftime("%Y%m%d"), "a date or time"),
        ("seen", DATES.strftime("%m/%d/%Y"), "a date or time"),
        ("seen", DATES.strftime("%d %b %Y"), "a date or time"),
        ("owner", [f"name {i} x" for i in SHUFFLED], "text"),
        ("ticket", [f"PC {i}/7" if i % 4 == 0 else i for i in SHUFFLED], "text"),
        ("rare", [1.5, 2.5, 4] + [np.nan] * 37, "mostly missing"),
        ("subject_id", SHUFFLED // 6, "the groups"),
        ("label", [f"S{i // 4}" for i in SHUFFLED], "the groups"),
        ("population", 10**7 + 99991 * SHUFFLED, None),
        ("lipid", SHUFFLED, None),
        ("copy number", SHUFFLED % 9, None),
        ("patient", [0, 1], None),
        ("visit", np.arange(1, 21), None),
        ("month", [f"{i:02}" for i in range(1, 13)], None),
        ("children", ["0", "1", "2", "3+"], None),
    ],
)
def test_labels_are_omitted_and_variables_are_not(make_parser, name, values, reason):
    table = read_training_table(make_parser({name: values}))
    assert table.omitted_columns == ({reason: [name]} if reason else {})
    assert len(table.rows) == ROW_COUNT
    assert (table.groups is not None) == (reason == "the groups")


def test_numeric_methods_and_studies_keep_their_own_selections(make_parser, tmp_path):
    parser = make_parser(
        {
            "pain": ["none", "mild", "NA"],
            "sparse": [1.5, 2.5, 4] + [np.nan] * 7,
            "zip": 10001 + SHUFFLED,
            "lead": ["<LOD"] * 7 + ["7", "8", "9"],
        }
    )
    table = read_training_table(parser)
    assert table.names == ["x", "pain", "sparse", "lead"]
    assert table.to_frame().pain.value_counts().to_dict() == {"none": 40, "mild": 40}
    numeric = read_training_table(parser, is_numeric_only=True)
    assert (numeric.names, len(numeric.rows)) == (["x", "lead"], ROW_COUNT)
    assert numeric.describe_missing_codes() == []
    dataset = read_numbers(tmp_path / "t.csv")
    assert (dataset.names, len(dataset.rows)) == (["x", "sparse", "zip"], 36)


def test_new_rows_use_the_fitted_levels_and_detection_limit(make_parser):
    training = read_training_table(make_parser({"sex": ["f", "m"], "lead": ["<1", "4", "6"]}))
    query = read_new_rows(make_parser({"sex": ["M", "", "a"], "lead": ["<LOD"]}), training)
    assert query.to_frame().sex[:3].tolist() == ["m", np.nan, "a"]
    assert (query.rows[:, 2] == 0.5).all()


def test_groups_and_weights(make_parser):
    parser = make_parser({"site_id": SHUFFLED % 5, "subject": [*"abcdef", "", ""], "w": [1, 0, 2]})
    table = read_training_table(parser, weights="w")
    assert (table.names, len(set(table.groups))) == (["x"], 6 + 30)
    assert_array_equal(table.weights[:3], [1, 0, 2])
    assert len(set(read_training_table(parser, groups="w").groups)) == 3
    assert len(set(read_training_table(parser, groups="none").groups)) == ROW_COUNT
    assert read_training_table(parser, exclude=["subject", "site_id"]).groups is None
    with pytest.raises(ValueError, match="line 3: the weight in the column 'w' is missing"):
        read_training_table(make_parser({"w": ["1", ""]}), weights="w")


@pytest.mark.parametrize("template", ["{}", "${}"])
def test_suggested_missing_options_resolve_the_error(make_parser, template):
    columns = {"y": [*map(template.format, range(40)), "not done", "***"]}
    with pytest.raises(ValueError, match="line 42: 'not done'") as error:
        read_training_table(make_parser(columns))
    options = shlex.split(re.search("add (.*) if", str(error.value))[1])
    missing = [option.removeprefix("--missing=") for option in options]
    assert read_training_table(make_parser(columns, missing)).names == ["x", "y"]


def test_total_of_a_currency_column_is_rejected(make_parser):
    amounts = [f"${value:,}" for value in [*SHUFFLED[1:], SHUFFLED[1:].sum()]]
    with pytest.raises(ValueError, match="line 121 looks like a total"):
        read_training_table(make_parser({"amount": amounts}), columns=["amount"])


@pytest.mark.parametrize("total", [SHUFFLED[1:].sum(), np.nan])
def test_total_of_only_some_columns_is_rejected(make_parser, total):
    parser = make_parser(
        {
            "site": [*np.resize(["a", "b"], ROW_COUNT - 1), "Total"],
            "x": [*sample_normal(ROW_COUNT - 1), np.nan],
            "y": [*SHUFFLED[1:] / 4, total / 4],
        }
    )
    with pytest.raises(ValueError, match="line 121 looks like a total"):
        read_training_table(parser)


def test_spellings_of_a_category_are_merged(make_parser):
    sexes = ["male", "male", "Male", "female", "female", "FEMALE."]
    table = read_training_table(make_parser({"sex": sexes, "genotype": ["AA", "Aa", "aa"]}))
    assert table.levels == {"sex": ["female", "male"], "genotype": ["AA", "Aa", "aa"]}
    assert table.rows[:6, 1].tolist() == [1, 1, 1, 0, 0, 0]
    assert "Column sex: 'Male' is read as 'male'" in table.notes


def test_missing_codes_are_told_from_grades():
    assert detect_missing_codes(np.resize([3.0, 6, 7], ROW_COUNT)) == {}
    assert detect_missing_codes(np.append(sample_normal(117), [-999] * 3)) == {-999: 3}
