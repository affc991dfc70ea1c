"""What workbooks and Parquet files unpack to, and the values that are written to them."""

import json
from uuid import UUID

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from openpyxl.styles import PatternFill
from pyarrow import parquet

from depthdensity.tabular import read_numbers
from depthdensity.tabular.fields import escape_formulas
from depthdensity.tabular.output import write_table
from depthdensity.tabular.raw_table import read_raw_table
from depthdensity.tabular.workbook import write_sheet

VALUES = np.array([[1.5, 20], [2.5, 31], [-3, 10]])


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr("depthdensity.tabular.formats.MAX_MEGABYTES", 1)


def read_edited_workbook(path, edit_sheet):
    workbook = openpyxl.Workbook()
    for row in [["x", "y"], *VALUES.tolist() * 2]:
        workbook.active.append(row)
    edit_sheet(workbook.active)
    workbook.save(path)
    return read_raw_table(path, None, ())


def test_only_cells_with_values_count_towards_the_limit(tmp_path, small_limit):
    def add_fill(sheet):
        sheet["XFD1"].fill = PatternFill("solid", "FFFF00")

    assert read_edited_workbook(tmp_path / "t.xlsx", add_fill).names == ["x", "y"]
    with pytest.raises(ValueError, match="up to column XFD, exceeds the limit"):
        read_edited_workbook(tmp_path / "t.xlsx", lambda sheet: sheet.cell(1, 2**14, "z"))


def test_formula_without_a_saved_value_is_named(tmp_path):
    with pytest.raises(ValueError, match="formula in cell B3 has no saved value"):
        read_edited_workbook(tmp_path / "t.xlsx", lambda sheet: sheet.cell(3, 2, "=A3*2"))


def test_uuid_and_characters_outside_xml_round_trip(tmp_path):
    texts = ["a\uffffb", "a\r\nb\x01c"]
    identifiers = pa.array([UUID(int=1).bytes] * 2, pa.uuid())
    write_sheet(pa.table({"x": [1, 2], "text": texts, "id": identifiers}), tmp_path / "t.xlsx")
    columns = read_raw_table(tmp_path / "t.xlsx", None, ()).columns
    assert [column.to_pylist() for column in columns[1:]] == [texts, [str(UUID(int=1))] * 2]


TEXT = "a" * 2**12
DELTA_OPTIONS = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}


@pytest.mark.parametrize(
    ("value", "value_type", "options"),
    [
        (TEXT, pa.string(), {}),
        (TEXT, pa.large_string(), {"row_group_size": 100}),
        (TEXT, pa.string(), {"use_dictionary": False}),
        (TEXT, pa.string(), DELTA_OPTIONS),
        (json.dumps(TEXT), pa.json_(), {}),
        (TEXT.encode(), pa.binary(len(TEXT)), {}),
        ([TEXT], None, {}),
        ({"a": 1, "b": TEXT}, None, {}),
        ([("key", TEXT)], pa.map_(pa.string(), pa.string()), {}),
        ([0] * 200, None, {}),
    ],
    ids=lambda value: str(value)[:12],
)
def test_parquet_limit_counts_decoded_values(tmp_path, small_limit, value, value_type, options):
    path = tmp_path / "t.parquet"
    table = pa.table({"x": pa.array([value] * 300, value_type)})
    parquet.write_table(table[:200], path, **options)
    assert len(read_raw_table(path, None, ()).line_numbers) == 200
    parquet.write_table(table, path, **options)
    with pytest.raises(ValueError, match="exceeds the limit of 1 MB"):
        read_raw_table(path, None, ())


def copy_with_scores(input_path, output_path, columns=()):
    write_table(read_numbers(input_path, columns), {"s": np.ones(3)}, output_path, output_path)
    return output_path


@pytest.mark.parametrize("columns", [None, pd.MultiIndex.from_product([["a"], ["x", "y"]])])
def test_pandas_opens_the_output_whatever_its_column_labels(tmp_path, columns):
    pd.DataFrame(VALUES, columns=columns).to_parquet(tmp_path / "in.parquet")
    written = pd.read_parquet(copy_with_scores(tmp_path / "in.parquet", tmp_path / "out.parquet"))
    assert written.to_numpy().tolist() == np.column_stack([VALUES, np.ones(3)]).tolist()


def test_named_index_is_not_a_measurement(tmp_path):
    frame = pd.DataFrame(VALUES, pd.Index([0.5, 0.1, 0.7], name="t"), ["x", "y"])
    frame.to_parquet(tmp_path / "in.parquet")
    assert read_numbers(tmp_path / "in.parquet").omitted_columns == {"a row index": ["t"]}


def test_negative_amounts_are_not_escaped_as_formulas():
    fields = pa.array(["-1.5%", "-$2", "-2+3"])
    assert escape_formulas(fields).to_pylist() == ["-1.5%", "-$2", "'-2+3"]


def test_leading_zeros_of_a_fitted_column_are_kept(tmp_path):
    (tmp_path / "in.csv").write_text("x,k\n1.5,00064\n2.5,10001\n4,00007\n")
    path = copy_with_scores(tmp_path / "in.csv", tmp_path / "out.xlsx", ["x", "k"])
    assert [cell.value for cell in openpyxl.load_workbook(path).active[2]] == [1.5, "00064", 1]
