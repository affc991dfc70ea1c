import os

from depthdensity.pipeline.workflow_run import WorkflowRun

workflow_run = WorkflowRun(workflow, config)
pipeline = workflow_run.pipeline

# These follow WorkflowRun, which starts the fork server before it imports any library.
from depthdensity.pipeline import graph, jobs, resources as estimates

SAMPLES_FILE = "results/{study}/samples/{batch}.{fingerprint}.npz"
SCORES_FILE = "results/{study}/cells/{batch}/{variant}.{fingerprint}.csv"
AGGREGATE_MANIFEST = jobs.get_manifest_name("{study}", "aggregate")
PROVENANCE_MANIFEST = jobs.get_manifest_name("{study}", "provenance")


# In each function, `product` is the pattern of a rule's first output.
def get_job(product, wildcards):
    return pipeline.get_job(product.format(**wildcards))


def bind_inputs(product):
    return lambda wildcards: get_job(product, wildcards).inputs


def get_fit_inputs(wildcards):
    return workflow_run.get_fit_inputs(wildcards.study, SCORES_FILE.format(**wildcards))


def bind_trigger(product):
    def get_trigger(wildcards):
        path, is_stale = workflow_run.check_job(get_job(product, wildcards))
        return local(path) if is_stale else ancient(local(path))

    return get_trigger


def bind_command(product):
    return lambda wildcards, input, output: workflow_run.build_command(
        get_job(product, wildcards), input, output
    )


def bind_description(product):
    """Snakemake does not rerun a job for a change in a parameter that depends on `output`."""
    return lambda wildcards, output: get_job(product, wildcards).description


def bind_estimate(estimate, product):
    """Each retry of a job asks for a further multiple of the estimate."""

    def get_estimate(wildcards, attempt):
        job = get_job(product, wildcards)
        return attempt * estimate(job.spec, pipeline.plans[job.study])

    return get_estimate


def mark_for_report(name, title, category):
    """Mark the file for `snakemake --report`, unless it is the print version of another."""
    stem, suffix = os.path.basename(name).rsplit(".", 1)
    if suffix in ("pdf", "tex"):
        return name
    labels = {"item": title or stem, "format": suffix}
    return report(name, caption="../report/caption.rst", category=category, labels=labels)


def get_conda_environment(wildcards):
    """Return none, so that jobs use the packages whose versions were fingerprinted."""
    return None


wildcard_constraints:
    study=r"[\w-]+",
    batch=r"[\w-]+",
    variant=r"[\w-]+",
    fingerprint=r"[0-9a-f]+",
