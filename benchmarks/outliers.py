"""Compare `outlier_score` with other rankings, and measure the accuracy of `outlier_column`.

Usage: python benchmarks/outliers.py {development,test,planted}
"""

import sys

import numpy as np
import pandas as pd
from outlier_tables import DEVELOPMENT_TABLES, TEST_TABLES, build_labelled_table, plant_errors
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from depthdensity import DepthEnsemble
from depthdensity.depths.outlyingness import Outlyingness

# No errors were planted in these to design the score or the attribution.
PLANTED_SOURCES = (
    "MASS::birthwt",
    "MASS::cats",
    "MASS::Melanoma",
    "MASS::gilgais",
    "mclust::banknote",
    "robustbase::NOxEmissions",
    "datasets::iris",
    "mlbench::Vowel",
)


def compare_rankings(table: pd.DataFrame, is_outlier: np.ndarray, model: DepthEnsemble) -> dict:
    """Return each ranking's ROC AUC. The competitors get indicators and imputed medians."""
    numbers = pd.get_dummies(table, dtype=float)
    rows = numbers.fillna(numbers.median()).to_numpy(float)
    standardized = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    rankings = {
        "outlier_score": model.outlier_score(),
        "isolation_forest": -IsolationForest(random_state=0).fit(rows).score_samples(rows),
        "5th_neighbor": NearestNeighbors().fit(standardized).kneighbors()[0][:, -1],
        "outlyingness": Outlyingness(rows)(rows),
        "hdr_probability": model.loo_hdr_probability(),
    }
    return {name: roc_auc_score(is_outlier, scores) for name, scores in rankings.items()}


def evaluate_planted_errors(source: str) -> dict:
    """Return `compare_rankings`, and the counts of one-value errors and of correct attributions."""
    table, errors = plant_errors(source)
    model = DepthEnsemble().fit(table)
    return compare_rankings(table, (errors.kind != "").to_numpy(), model) | {
        "one_value_errors": (errors.column != "").sum(),
        "attributed": (errors.column == model.outlier_column()).sum(),
    }


def main(suite: str) -> None:
    """Print one row per table, and the means."""
    if suite == "planted":
        results = {source: evaluate_planted_errors(source) for source in PLANTED_SOURCES}
    else:
        results = {}
        tables = {"development": DEVELOPMENT_TABLES, "test": TEST_TABLES}[suite]
        for name, arguments in tables.items():
            table, is_outlier = build_labelled_table(*arguments)
            results[name] = compare_rankings(table, is_outlier, DepthEnsemble().fit(table))
    summary = pd.DataFrame(results).T
    summary.loc["mean"] = summary.mean()
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
