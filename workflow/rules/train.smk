rule fetch:
    input:
        JOBS.needs("fetch"),
    output:
        touch(JOBS.marker("fetch")),
    retries: 0
    localrule: True
    params:
        arguments=JOBS.arguments("fetch"),
    shell:
        JOBS.shell("fetch")


rule embed:
    input:
        JOBS.needs("embed"),
    output:
        touch(JOBS.marker("embed")),
    priority: JOBS.priority("embed")
    threads: JOBS.pending.threads
    resources:
        **JOBS.resources("embed"),
    params:
        arguments=JOBS.arguments("embed"),
    shell:
        JOBS.shell("embed")


rule train:
    input:
        JOBS.needs("train"),
    output:
        touch(JOBS.marker("train")),
    priority: JOBS.priority("train")
    threads: JOBS.pending.threads
    resources:
        **JOBS.resources("train"),
    params:
        arguments=JOBS.arguments("train"),
    shell:
        JOBS.shell("train")
