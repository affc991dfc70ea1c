# snakemake --profile profiles/slurm. Each rule sets its memory and run time from its job's size.
executor: slurm
jobs: 200
retries: 2  # each retry asks for more memory and time
latency-wait: 60
keep-going: true
# Uncomment what your cluster needs.
# default-resources:
#   slurm_account: my_account
#   slurm_partition: my_partition
