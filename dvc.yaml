# DVC calls Snakemake, which decides what is left to do. DVC owns only copies of this study's data and
# runs, because it would delete or upload those of other studies.
stages:
  data:
    cmd:
      - snakemake data --cores all --quiet all --config study=${study}
      - semibench pin ${study} --data
    deps: [config, ssl/semibench/data]
    outs:
      - data/pinned/${study}
      # Links to the study's plug-ins and other files of your own, so that an edit counts as a change.
      - results/${study}/.sources: {cache: false}
  results:
    cmd:
      - semibench run ${study}
      - semibench pin ${study}
    deps: [Snakefile, workflow, config, ssl/semibench, "data/pinned/${study}", "results/${study}/.sources"]
    outs:
      - results/pinned/${study}
      - results/${study}/.written: {persist: true}
      - results/${study}/report.html: {persist: true}
      - results/${study}/runs.csv: {persist: true}
      - results/${study}/summary.csv: {persist: true}
      - results/${study}/tables: {persist: true}
      - results/${study}/figures: {persist: true}
      # These two are small, and git keeps them, so that any clone can compare its own with them.
      - results/${study}/findings.csv: {persist: true, cache: false}
    metrics:
      - results/${study}/metrics.json: {persist: true, cache: false}

plots:
  - results/${study}/findings.csv:
      template: bar_horizontal
      title: Gain over supervised
      x: gain
      x_label: Points of test error saved
      y: name
