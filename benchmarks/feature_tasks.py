"""Benchmarks without a competitor: methods at a typical size and ten times it, and commands."""

import io
from functools import cache, partial

import numpy as np
from command_tasks import create_data_file, create_project, time_six_depth_workflow
from inputs import make_normal, make_skewed, make_zero_inflated
from timing import time_call, time_command

import depthdensity as dd

N_SAMPLES = 500
N_FEATURES = 5
MODEL_FACTORIES = {
    "DepthDensity": dd.DepthDensity,
    "DepthDensity, Tukey": partial(dd.DepthDensity, "tukey"),
    "DepthMixture": dd.DepthMixture,
    "DepthEnsemble": dd.DepthEnsemble,
    "ProductKDE": dd.ProductKDE,
    "ProjectionPursuit": dd.ProjectionPursuit,
}
GRID_AXIS = np.linspace(0, 3, 50)
OPERATIONS = {
    "marginal": lambda model, x: model.marginal([0, 1]).pdf_grid([GRID_AXIS, GRID_AXIS]),
    "conditional": lambda model, x: model.conditional({0: 1.0}).sample(1000, 0),
    "probability": lambda model, x: model.probability(-1, 2),
    # A new generator makes each call refit its folds.
    "regions": lambda model, x: model.hdr_probability(x[:100], np.random.default_rng()),
    "interval": lambda model, x: model.interval(x[:100]),
    "plot_pairs": lambda model, x: dd.plot_pairs(model, x).savefig(io.BytesIO(), format="png"),
}


@cache
def warm_up_model(model_name):
    """Run the operations once on a small sample, to import and compile their code."""
    data = make_skewed(60, 3)
    model = MODEL_FACTORIES[model_name]().fit(data)
    for name, operation in OPERATIONS.items():
        if name != "interval":
            operation(model, data)


def time_operations(model_name, n_samples):
    """Return the seconds for the fit and for each of `OPERATIONS`, by name."""
    warm_up_model(model_name)
    data = make_skewed(n_samples, N_FEATURES)
    make_model = MODEL_FACTORIES[model_name]
    fit_seconds, model = time_call(lambda: make_model().fit(data), budget_seconds=0.2)
    timings = {"fit": fit_seconds}
    for name, operation in OPERATIONS.items():
        timings[name], _ = time_call(partial(operation, model, data), budget_seconds=0.2)
    return timings


def generate_operation_tasks():
    """Yield each row's title, and a function that returns its seconds by operation."""
    for name in MODEL_FACTORIES:
        for n_samples in (N_SAMPLES, 10 * N_SAMPLES):
            yield f"{name}, {n_samples} rows", partial(time_operations, name, n_samples)


def time_fit_command(n_samples, n_features, *options):
    """Time `depthdensity fit` on skewed data."""
    with create_data_file(make_skewed(n_samples, n_features)) as (_, time_fit):
        return time_fit(*options)


def time_default_workflow(up_to_date):
    """Time the first run of the default config or, if `up_to_date`, the second."""
    with create_project({}) as (_, time_snakemake):
        first_run = time_snakemake("--cores", "2")
        return time_snakemake("--cores", "2") if up_to_date else first_run


def time_plan_command(n_samples):
    """Time `depthdensity plan` on the 1991 study at one sample size."""
    with create_project({"studies": {"scottwand1991": {"sizes": [n_samples]}}}) as (directory, _):
        command = ["-m", "depthdensity", "plan", "scottwand1991", "--configfile", "benchmark.yaml"]
        return time_command(command, directory)


def generate_command_tasks():
    """Yield each row's title, and a function that returns its seconds and megabytes."""
    title = "`snakemake --cores 2`"
    yield title, partial(time_default_workflow, up_to_date=False)
    yield f"{title}, with nothing to do", partial(time_default_workflow, up_to_date=True)
    yield f"{title}, six depths at d = 2, 3, 5 and 10", time_six_depth_workflow
    for n_samples in (225, 2250):
        yield f"`plan scottwand1991`, n = {n_samples}", partial(time_plan_command, n_samples)
    for n_samples, n_features in [(1599, 12), (10**5, 10), (1000, 100)]:
        yield f"`fit`, {n_samples} x {n_features}", partial(time_fit_command, n_samples, n_features)
    for option, value in [("--score", "data.csv"), ("--plot", "fit.png")]:
        for n_samples in (N_SAMPLES, 10 * N_SAMPLES):
            title = f"`fit {option}`, {n_samples} x {N_FEATURES}"
            yield title, partial(time_fit_command, n_samples, N_FEATURES, option, value)
    yield "`--help`", partial(time_command, ["-m", "depthdensity", "--help"], ".")


def time_depth_density(make_data, n_features):
    """Return, by depth, the seconds to fit, compute HDR probabilities and draw 10,000 points."""
    data = make_data(N_SAMPLES, n_features)

    def run_workload(depth):
        model = dd.DepthDensity(depth).fit(data)
        return model.hdr_probability(data), model.sample(10_000, 0)

    return {depth: time_call(partial(run_workload, depth))[0] for depth in ("tukey", "simplicial")}


def generate_depth_density_tasks():
    """Yield each row's title, and a function that returns its seconds by depth."""
    for name, make_data in [("normal", make_normal), ("zero-inflated", make_zero_inflated)]:
        for n_features in (2, 4):
            title = f"{name}, {N_SAMPLES} x {n_features}"
            yield title, partial(time_depth_density, make_data, n_features)
