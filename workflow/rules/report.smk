REPORT_LOG = JOBS.logs / "report.log"
TRACK_LOG = JOBS.logs / "track.log"


rule report:
    input:
        JOBS.markers(),
    output:
        touch(JOBS.marker("report", "done")),
    log:
        REPORT_LOG,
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
        TRACK_LOG,
    retries: 0
    localrule: True
    shell:
        JOBS.command("track") + " > {log:q} 2>&1"


onstart:
    JOBS.follow()


# A failed job keeps those two rules from running, but the runs that did finish are worth seeing.
onerror:
    JOBS.attempt("report", REPORT_LOG)
    JOBS.attempt("track", TRACK_LOG)
    JOBS.show_notices()
