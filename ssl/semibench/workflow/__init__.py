"""What Snakemake and SLURM need: a study's pending jobs, their resources, signals and steps."""
