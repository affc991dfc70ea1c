#!/usr/bin/env bash
# Run a small study through a real one-node Slurm, and compare its bytes with a local run.
# Needs root, and Debian's slurm-wlm, munge and iproute2. The daemons live in namespaces of their
# own, with only loopback and private folders, and end when this script does.
set -euo pipefail

if [[ ${1:-} != inside ]]; then
    PATH=$(cd "$(dirname "$0")/../.." && pwd)/.venv/bin:$PATH:/usr/sbin
    for program in slurmctld slurmd munged ip snakemake depthdensity; do
        command -v $program >/dev/null || { echo "$program is missing; see docs/cluster.md" >&2; exit 1; }
    done
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    timeout -k 10 900 unshare --net --mount --uts --pid --fork --kill-child --mount-proc \
        bash "$0" inside "$work"
    exit
fi

cd "$2"
chmod 755 .
trap 'tail -n 20 ./*.log >&2' ERR
ip link set lo up
# Slurm resolves no name on a host whose only address is 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname localhost
mount -t tmpfs -o mode=755 tmpfs /etc/slurm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/munge state spool

mungekey --create --keyfile "$PWD/munge.key"
munged --force --key-file "$PWD/munge.key" --log-file "$PWD/munged.log" --seed-file "$PWD/munge.seed"

echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=check
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$PWD/completed.txt
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
slurmctld
slurmd -N localhost
timeout 60 bash -c 'until sinfo --noheader --format %t | grep -qx idle; do sleep 1; done'

cat >small.yaml <<'CONF'
run: [small]
studies:
  small:
    distributions:
      correlated: {family: normal, correlation: 0.9}
    dims: [2]
    sizes: [50]
    replicates: 30
    chunk: 10
    depths: [tukey]
    estimators:
      kernel: {method: product_kde, bandwidth: ase}
      automatic: {method: depth_density}
    metrics: [ase, l1]
CONF
for place in local cluster; do depthdensity init $place >/dev/null; done
run_and_compare() {
    snakemake --directory local --snakefile local/Snakefile --configfile small.yaml --cores 2 >local.log 2>&1
    # This Slurm keeps no accounts, so the plugin must not ask sacct or name an account.
    (cd cluster && snakemake --profile profiles/slurm --configfile ../small.yaml \
        --slurm-status-command squeue --slurm-no-account \
        --slurm-init-seconds-before-status-checks 5) >cluster.log 2>&1
    diff -r local/results cluster/results
    diff -r local/figures cluster/figures
    jobs=$(grep -c JobState=COMPLETED completed.txt)
}

run_and_compare
((jobs == 11))  # 3 chunks to generate, 6 to fit, one aggregate and one render
sed -i 's/replicates: 30/replicates: 32/; s/\[ase, l1\]/[l1]/' small.yaml
run_and_compare
((jobs == 16))  # 1 more chunk to generate, 2 to fit, one aggregate and one render
scontrol shutdown
echo "$jobs Slurm jobs gave the same bytes as the local run."
