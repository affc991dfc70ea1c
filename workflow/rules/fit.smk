rule fit:
    input:
        # The name identifies the samples. Their modification time, which a copy changes, does not.
        ancient(get_fit_inputs),
    output:
        SCORES_FILE,
    log:
        "logs/{study}/fit/{batch}/{variant}.{fingerprint}.log",
    conda:
        get_conda_environment
    threads: 1
    resources:
        mem_mb=bind_estimate(estimates.estimate_fit_megabytes, SCORES_FILE),
        runtime=bind_estimate(estimates.estimate_fit_minutes, SCORES_FILE),
    params:
        command=bind_command(SCORES_FILE),
        description=bind_description(SCORES_FILE),
    message:
        "{params.description}"
    shell:
        "{params.command:q} {log:q}"
