# Snakemake lowers this to the number of cores that it was given. A cluster profile sets its own.
PREPARE_THREADS = 256


rule download:
    input:
        JOBS.needs("download"),
    output:
        touch(JOBS.marker("download")),
    retries: 0
    localrule: True
    params:
        arguments=JOBS.arguments("download"),
    shell:
        JOBS.shell("download")


rule prepare:
    input:
        JOBS.needs("prepare"),
    output:
        touch(JOBS.marker("prepare")),
    priority: JOBS.priority("prepare")
    threads: PREPARE_THREADS
    resources:
        **JOBS.resources("prepare"),
    params:
        arguments=JOBS.arguments("prepare"),
    shell:
        JOBS.shell("prepare", options="--threads {threads}")


rule split:
    input:
        JOBS.needs("split"),
    output:
        touch(JOBS.marker("split")),
    retries: 0
    localrule: True
    params:
        arguments=JOBS.arguments("split"),
    shell:
        JOBS.shell("split")


rule whiten:
    input:
        JOBS.needs("whiten"),
    output:
        touch(JOBS.marker("whiten")),
    priority: JOBS.priority("whiten")
    resources:
        **JOBS.resources("whiten"),
    params:
        arguments=JOBS.arguments("whiten"),
    shell:
        JOBS.shell("whiten")


rule translate_shard:
    input:
        JOBS.needs("translate_shard"),
    output:
        touch(JOBS.marker("translate_shard")),
    priority: JOBS.priority("translate_shard")
    threads: JOBS.pending.threads
    resources:
        **JOBS.resources("translate_shard"),
    params:
        arguments=JOBS.arguments("translate_shard"),
    shell:
        JOBS.shell("translate_shard", step="translate")


rule translate:
    input:
        JOBS.needs("translate"),
    output:
        touch(JOBS.marker("translate")),
    retries: 0
    localrule: True
    params:
        arguments=JOBS.arguments("translate"),
    shell:
        JOBS.shell("translate")


rule data:
    """A target that only prepares and splits the datasets, and checks their digests."""
    input:
        JOBS.markers("split"),
    retries: 0
    localrule: True
    params:
        datasets=JOBS.pending.datasets,
    shell:
        JOBS.command("split") + " {params.datasets:q}"
