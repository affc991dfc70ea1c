"""Read and write users' tables. Ambiguous input raises a ValueError that gives its location."""

from depthdensity.tabular.numeric_table import NumericTable, read_numbers
from depthdensity.tabular.typed_table import read_new_rows, read_training_table

__all__ = ["NumericTable", "read_new_rows", "read_numbers", "read_training_table"]
