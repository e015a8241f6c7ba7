rule report:
    input:
        JOBS.markers(),
    output:
        touch(JOBS.marker("report", "done")),
    log:
        JOBS.logs / "report.log",
    retries: 0
    localrule: True
    shell:
        JOBS.command("report") + " > {log:q} 2>&1"


rule track:
    input:
        JOBS.markers(),
    output:
        touch(JOBS.marker("track", "done")),
    log:
        JOBS.logs / "track.log",
    retries: 0
    localrule: True
    shell:
        JOBS.command("track") + " > {log:q} 2>&1"


onstart:
    JOBS.start_tracking()


# After a failed job Snakemake skips the two rules above, but the finished runs still need them.
onerror:
    JOBS.finish_after_failure("report", "track")
