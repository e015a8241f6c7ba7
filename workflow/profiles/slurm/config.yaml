# Your partition, account and GPU type go in cluster.yaml; see docs/clusters.md.
executor: slurm
configfile: study.yaml
# `max_jobs` in cluster.yaml sets the limit.
jobs: unlimited
keep-going: true
latency-wait: 60
# For jobs that fail or are killed. One that reaches its time limit requeues itself instead.
retries: 3
slurm-requeue: true
# Under sacct, a cancelled job is never noticed.
slurm-status-command: squeue
# After this many failed queries in a row, the plugin forgets its jobs and waits for ever.
slurm-status-attempts: 1000
set-threads:
  prepare: 8
