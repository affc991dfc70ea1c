# So that plain `snakemake` resumes a killed run. Snakemake's lock outlives a killed process, so
# the workflow takes one of its own that the system releases.
rerun-incomplete: true
nolock: true
# Every job takes one core, so the default integer program costs time and finds nothing better.
scheduler: greedy
# One line for each job. Remove it for Snakemake's own output.
logger: depthdensity
# The default rate, over a longer span. Each finished job makes the scheduler wake once per span for
# the rest of the run, which with the default of 1 s slows a run of hundreds of jobs.
max-jobs-per-timespan: 1000/10s
