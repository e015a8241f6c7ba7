# Runs a study: snakemake --cores 2 --config study=NAME [set="KEY=VALUE ..."]

import sys

from semibench.common.errors import UserError
from semibench.workflow.snakefile import Jobs

try:
    JOBS = Jobs.for_snakefile(config, workflow)
except UserError as error:
    sys.exit(f"error: {error}")


rule all:
    input:
        JOBS.marker("report", "done"),
        JOBS.marker("track", "done"),
    localrule: True


include: "workflow/rules/data.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/report.smk"
