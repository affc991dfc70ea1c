rule aggregate:
    input:
        bind_inputs(AGGREGATE_MANIFEST),
        bind_trigger(AGGREGATE_MANIFEST),
    output:
        AGGREGATE_MANIFEST,
        [mark_for_report(name, None, "{study}") for name in jobs.get_aggregate_names("{study}")],
    log:
        "logs/{study}/aggregate.log",
    conda:
        get_conda_environment
    resources:
        mem_mb=bind_estimate(estimates.estimate_aggregate_megabytes, AGGREGATE_MANIFEST),
        runtime=bind_estimate(estimates.estimate_aggregate_minutes, AGGREGATE_MANIFEST),
    params:
        command=bind_command(AGGREGATE_MANIFEST),
        description=bind_description(AGGREGATE_MANIFEST),
        caption="Every replicate's scores, their summary, and the paired comparisons.",
    message:
        "{params.description}"
    shell:
        "{params.command:q} {log:q}"


rule provenance:
    input:
        bind_inputs(PROVENANCE_MANIFEST),
        bind_trigger(PROVENANCE_MANIFEST),
    output:
        PROVENANCE_MANIFEST,
        mark_for_report("results/{study}/provenance.json", "Provenance", "{study}"),
    log:
        "logs/{study}/provenance.log",
    localrule: True
    conda:
        get_conda_environment
    params:
        command=bind_command(PROVENANCE_MANIFEST),
        description=bind_description(PROVENANCE_MANIFEST),
        caption="The resolved config, the seed, the versions, and checksums of the files in use.",
    message:
        "{params.description}"
    shell:
        "{params.command:q} {log:q}"
