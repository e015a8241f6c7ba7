"""What Snakemake and SLURM need: the jobs that are left, their resources, and signals."""
