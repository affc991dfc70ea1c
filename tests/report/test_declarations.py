"""Labels, and the checks that a declared table or figure passes before any job runs."""

import pickle

import pytest

from depthdensity.pipeline.graph import Pipeline
from depthdensity.pipeline.reports import check_report
from depthdensity.report.declarations import list_design, list_unassigned_keys
from depthdensity.study.config import load_config
from depthdensity.study.config_schema import Study
from depthdensity.study.labels import Label, join_labels
from depthdensity.study.yaml_file import ConfigError

STUDY = {
    "distributions": {"heavy": {"family": "t", "vary": {"df": [3, 5]}}, "n": {"family": "normal"}},
    "dims": [2],
    "sizes": [20, 40],
    "depths": ["tukey", {"name": "apl", "gamma": 2}],
    "estimators": {"kernel": {"method": "product_kde"}, "depth": {"method": "depth_kde"}},
    "metrics": ["l1"],
}
LABELED_KEYS = {
    "distributions": STUDY["distributions"] | {"n": {"family": "normal", "label": "Normal"}},
    "depths": [{"name": "Halfspace", "label": "T"}, {"name": "apl", "gamma": 2, "label": "A"}],
    "estimators": STUDY["estimators"] | {"kernel": {"method": "product_kde", "latex": "$f$"}},
    "metrics": [{"name": "l1", "label": "IAE", "latex": "$L_1$"}],
}


def load_changed_config(**keys):
    return load_config([], {"seed": 1, "studies": {"s": STUDY | keys}}, check_report)


def test_labels_reach_no_sample_or_fit():
    def list_simulation_outputs(**keys):
        jobs = Pipeline(load_changed_config(**keys)).jobs.values()
        return [job.outputs for job in jobs if not job.manifest]

    assert list_simulation_outputs(**LABELED_KEYS) == list_simulation_outputs() != []


def test_labels_are_found_by_result_value_after_a_round_trip():
    study = Study.model_validate(load_changed_config(**LABELED_KEYS).studies["s"].model_dump())
    assert study.get_label("distribution", "n") == "Normal"
    assert study.get_label("depth", "tukey") == "T"
    assert study.get_label("depth", "apl(gamma=2)") == "A"
    assert study.get_label("metric", "ase") == "ASE at the sample"
    kernel = study.get_label("estimator", "kernel")
    assert (kernel, kernel.latex) == ("kernel", "$f$")


def test_joined_labels_keep_each_latex_form():
    label = pickle.loads(pickle.dumps(join_labels(join_labels("5$ ", Label("f", "$f$")), "!")))
    assert label == "5$ f!"
    assert [part.latex for part in label.parts] == [None, "$f$", None]


@pytest.mark.parametrize(
    ("section", "entry", "message"),
    [
        ("tables", {"metric": "ise"}, "tables.t: unknown metric 'ise'.*choose from l1"),
        ("tables", {"statistics": ["medain"]}, "did you mean 'median'"),
        ("tables", {"rows": ["size"]}, "choose from distribution, dim, n, df, estimator, depth"),
        ("tables", {"rows": ["n"], "columns": ["n"]}, "'n' is used twice"),
        ("tables", {"where": {"dim": [3]}}, "unknown dim '3'; choose from 2"),
        ("tables", {"width": "page"}, "choose column, text, or a number"),
        ("tables", {"colums": ["n"]}, "did you mean 'columns'"),
        ("figures", {"kind": "violin"}, "choose from line, boxplot, ratio"),
    ],
)
def test_an_invalid_declaration_is_refused_with_the_choices(section, entry, message):
    with pytest.raises(ConfigError, match=message):
        load_changed_config(reports={section: {"t": entry}})


def test_a_name_cannot_leave_the_results_directory():
    with pytest.raises(ConfigError, match="not a valid file name"):
        load_changed_config(reports={"tables": {"../t": {}}})


def test_keys_that_a_layout_omits_are_listed_only_if_they_vary():
    design = list_design(load_changed_config().studies["s"])
    assert list_unassigned_keys(["distribution", "estimator"], design) == ["n", "df", "depth"]
