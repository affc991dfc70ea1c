"""Run a study in this process, and build its reports."""

from importlib import import_module
from pathlib import Path

import matplotlib
import pytest
import yaml
from studies import run_study

from depthdensity.pipeline.graph import Pipeline
from depthdensity.pipeline.reports import REPORTS, check_report, parse_report_options
from depthdensity.plotting.style import load_report_style
from depthdensity.report.render import ReportContext
from depthdensity.study.config import load_config

KERNEL = {"method": "product_kde", "bandwidth": 0.5}
STUDY = {
    "distributions": {"normal": {"family": "normal"}},
    "dims": [2],
    "sizes": [30],
    "replicates": 5,
    "fresh_points": 200,
    "estimators": {"kernel": KERNEL, "fitted": {"method": "normal"}},
    "metrics": ["l1"],
}
USER_MODULE_SOURCE = '''
import numpy as np
from scipy.stats import multivariate_normal

class Fitted:
    """A normal that fails when its first value is above a limit."""

    def __init__(self, limit=100.0):
        self.limit = limit

    def fit(self, X):
        if X[0, 0] > self.limit:
            raise RuntimeError("first value exceeds limit")
        self.distribution = multivariate_normal(X.mean(axis=0), np.cov(X.T))

    def score_samples(self, X):
        return self.distribution.logpdf(X)
'''


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("reported_code.py").write_text(USER_MODULE_SOURCE)
    with matplotlib.rc_context(load_report_style(Path("matplotlibrc"))):
        yield


def plan_study(**overrides):
    study = {key: value for key, value in (STUDY | overrides).items() if value is not None}
    config = {"seed": 1, "run": "s", "studies": {"s": study}}
    Path("c.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return Pipeline(load_config(["c.yaml"], {}, check_report))


def run_and_load_study(**overrides):
    study = plan_study(**overrides).plans["s"].study
    run_study(Path(), study)
    return ReportContext(Path(), 1, study, None)


def build_report(context, name, **options):
    context.options = parse_report_options(name, options, context.study)
    return import_module(REPORTS[name].module).build_report(context)


def get_caption(figure):
    return figure.get_label()
