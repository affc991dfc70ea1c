"""Public tables with labelled outliers or planted errors, from R packages and scikit-learn."""

import io
import subprocess
from functools import cache

import numpy as np
import pandas as pd
from sklearn import datasets

MAX_ROWS = 800
# As in ADBench, some classes are the outliers. The values are the source, the class column, the
# outlying classes, and the fraction to which they are subsampled.
DEVELOPMENT_TABLES = {
    "breastw": ("mlbench::BreastCancer", "Class", ["malignant"], 0.35),
    "glass": ("mlbench::Glass", "Type", [6], 0.05),
    "ionosphere": ("mlbench::Ionosphere", "Class", ["bad"], 0.36),
    "pima": ("mlbench::PimaIndiansDiabetes", "diabetes", ["pos"], 0.35),
    "wine": ("sklearn::wine", "target", [0], 0.08),
    "thyroid": ("mclust::thyroid", "Diagnosis", ["Hypo", "Hyper"], 0.1),
    "vowel": ("mlbench::Vowel", "Class", ["hid"], 0.03),
    "letter": ("mlbench::LetterRecognition", "lettr", ["W", "J"], 0.03),
    "vehicle": ("mlbench::Vehicle", "Class", ["van"], 0.05),
    "satimage": ("mlbench::Satellite", "classes", ["cotton crop"], 0.02),
}
TEST_TABLES = {
    "shuttle": (
        "mlbench::Shuttle",
        "Class",
        ["Bypass", "Fpv.Close", "Fpv.Open", "Bpv.Close", "Bpv.Open"],
        0.07,
    ),
    "wdbc": ("sklearn::breast_cancer", "target", [0], 0.03),
    "satellite": (
        "mlbench::Satellite",
        "classes",
        ["cotton crop", "damp grey soil", "vegetation stubble"],
        0.32,
    ),
    "banknote": ("mclust::banknote", "Status", ["counterfeit"], 0.1),
    "diabetes": ("mclust::diabetes", "class", ["Overt"], 0.08),
    "iris": ("sklearn::iris", "target", [2], 0.06),
    "votes": ("mlbench::HouseVotes84", "Class", ["republican"], 0.06),
    "sonar": ("mlbench::Sonar", "Class", ["M"], 0.1),
    "crabs": ("MASS::crabs", "sp", ["O"], 0.06),
    "digits": ("sklearn::digits", "target", [0], 0.03),
}
ERROR_KINDS = ("units", "digit", "code", "shift", "swap", "group")


@cache
def load_table(source: str) -> pd.DataFrame:
    """Load "package::name" from R or scikit-learn, without its identifiers."""
    package, name = source.split("::")
    if package == "sklearn":
        return getattr(datasets, f"load_{name}")(as_frame=True).frame
    script = f"data({name}, package='{package}'); write.csv({name}, row.names=FALSE)"
    output = subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout
    return pd.read_csv(io.BytesIO(output)).drop(columns=["Id", "index"], errors="ignore")


def build_labelled_table(
    source: str, class_column: str, outlier_classes: list, fraction: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return at most `MAX_ROWS` shuffled rows, and whether each is an outlier."""
    table = load_table(source).sample(frac=1, random_state=0)
    is_outlier = table.pop(class_column).isin(outlier_classes)
    inliers = table[~is_outlier].head(round(MAX_ROWS * (1 - fraction)))
    outliers = table[is_outlier].head(round(len(inliers) * fraction / (1 - fraction)))
    table = pd.concat([inliers, outliers]).sample(frac=1, random_state=1)
    return table.loc[:, table.nunique() > 1], is_outlier[table.index].to_numpy()


def plant_errors(source: str, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Corrupt 1% of the rows, and at least 3, with each of `ERROR_KINDS`.

    Returns the table, and each row's `kind` of error and corrupted `column`, or "".
    """
    rng = np.random.default_rng(seed)
    table = load_table(source).sample(frac=1, random_state=seed).head(MAX_ROWS)
    table = table.loc[:, table.nunique() > 1].reset_index(drop=True)
    columns = [name for name in table.select_dtypes("number") if table[name].nunique() > 10]
    table = table.astype(dict.fromkeys(columns, float))
    sds = table[columns].std()
    group_center = table[columns].mean() + 1.5 * sds * rng.choice([-1, 1], len(columns))
    errors = pd.DataFrame("", table.index, ["kind", "column"])
    kinds = np.repeat(ERROR_KINDS, max(3, len(table) // 100))
    for row, kind in zip(rng.permutation(len(table)), kinds, strict=False):
        candidates = [name for name in columns if abs(table.loc[row, name]) > 0]
        column, other = rng.choice(candidates, 2, replace=False)
        value = table.loc[row, column]
        if kind == "swap":
            table.loc[row, [column, other]] = [table.loc[row, other], value]
        elif kind == "group":
            table.loc[row, columns] = group_center + 0.2 * sds * rng.normal(size=len(columns))
        else:
            table.loc[row, column] = {
                "units": value * rng.choice([2.54, 1 / 2.54, 1000, 1 / 1000]),
                "digit": value * rng.choice([10, 0.1]),
                "code": rng.choice([-99, 9999]),
                "shift": value + 4 * sds[column] * rng.choice([-1, 1]),
            }[kind]
            errors.loc[row, "column"] = column
        errors.loc[row, "kind"] = kind
    return table, errors
