"""The columns of replicates.csv, summary.csv and comparisons.csv.

In each file, a study's varied keys follow these columns.
"""

DESIGN_POINT_COLUMNS = ["distribution", "dim", "n"]
VARIANT_COLUMNS = ["estimator", "depth"]
GROUP_COLUMNS = [*DESIGN_POINT_COLUMNS, *VARIANT_COLUMNS, "metric"]
REPLICATE_COLUMNS = [
    *DESIGN_POINT_COLUMNS,
    "replicate",
    *VARIANT_COLUMNS,
    *("metric", "value", "status", "note"),
]
SUMMARY_COLUMNS = [
    *GROUP_COLUMNS,
    *("mean", "sd", "mcse", "failures", "replicates", "infinite_share", "on_edge"),
]
COMPARISON_COLUMNS = [
    *GROUP_COLUMNS,
    *("baseline", "baseline_depth", "pairs"),
    *("ratio", "ratio_low", "ratio_high", "difference", "difference_low", "difference_high"),
]
# In a range of fits, this replaces a data set's `n`, which is unknown until the data set is read.
DATASET_SIZE = 0
RESULT_COLUMNS = {*REPLICATE_COLUMNS, *SUMMARY_COLUMNS, *COMPARISON_COLUMNS}
