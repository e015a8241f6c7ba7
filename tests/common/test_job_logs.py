"""Which lines of the workflow's logs reach the terminal."""

from semibench.common.job_logs import ATTEMPT, MISSING_RUNS, last_error, notices


def test_an_error_that_a_retry_got_past_is_not_shown(tmp_path):
    log = tmp_path / "train.log"
    log.write_text(f"{ATTEMPT} Monday\nerror: out of memory\n")
    assert last_error(log) == "out of memory"
    log.write_text(f"{log.read_text()}{ATTEMPT} Tuesday\nwarning: no GPU\ndone\n")
    assert notices([log]) == ["warning: no GPU"]
    assert last_error(log) is None


def test_missing_runs_are_mentioned_only_if_no_other_error_explains_them(tmp_path):
    report, split = tmp_path / "report.log", tmp_path / "split.log"
    report.write_text(f"error: 2 {MISSING_RUNS}\n")
    split.write_text("error: too few examples\n" * 2)
    assert notices([report]) == [f"error: 2 {MISSING_RUNS}"]
    assert notices([report, split]) == ["error: too few examples"]
