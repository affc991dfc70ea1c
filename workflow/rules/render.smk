for rendering in pipeline.renderings:

    rule:
        name:
            f"render_{rendering.study}_{rendering.name}"
        input:
            bind_inputs(rendering.job.manifest),
            bind_trigger(rendering.job.manifest),
        output:
            rendering.job.manifest,
            [mark_for_report(*output, rendering.study) for output in rendering.titles.items()],
        log:
            rendering.job.log,
        conda:
            get_conda_environment
        resources:
            mem_mb=bind_estimate(estimates.estimate_render_megabytes, rendering.job.manifest),
            runtime=bind_estimate(estimates.estimate_render_minutes, rendering.job.manifest),
        params:
            command=bind_command(rendering.job.manifest),
            description=bind_description(rendering.job.manifest),
            caption=rendering.report.description,
        message:
            "{params.description}"
        shell:
            "{params.command:q} {log:q}"


rule replication:
    input:
        bind_inputs(graph.REPLICATION_MANIFEST),
        bind_trigger(graph.REPLICATION_MANIFEST),
    output:
        graph.REPLICATION_MANIFEST,
        graph.REPLICATION_MARKDOWN,
        mark_for_report(graph.REPLICATION_HTML, "What reproduces", "replication"),
    log:
        "logs/replication.log",
    localrule: True
    conda:
        get_conda_environment
    params:
        command=bind_command(graph.REPLICATION_MANIFEST),
        description=bind_description(graph.REPLICATION_MANIFEST),
        caption="Each printed result beside its recomputed value, with a verdict.",
    message:
        "{params.description}"
    shell:
        "{params.command:q} {log:q}"


# It declares no outputs, so it always copies.
rule reference:
    input:
        pipeline.result_names,
    log:
        "logs/reference.log",
    localrule: True
    conda:
        get_conda_environment
    params:
        command=lambda wildcards, input: workflow_run.build_command(
            pipeline.create_reference_job(), input, []
        ),
    message:
        "reference: copy the results"
    shell:
        "{params.command:q} {log:q}"
