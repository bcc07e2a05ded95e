"""Data integrity when a site's services are killed during imports, checks and decisions."""

from pathlib import Path
from tempfile import TemporaryDirectory

from analytics.evaluation.report import ReportTable
from tests.crashes import run_crash_test

KILL_COUNT = 50


def run_benchmark(data_directory: Path) -> list[ReportTable]:
    with TemporaryDirectory(prefix="qcportal-benchmark-") as directory:
        report = run_crash_test(Path(directory), KILL_COUNT)
    counts = {
        **{
            f"Kills of the {name}": count for name, count in sorted(report.kills_by_service.items())
        },
        "Kills while a check was unfinished": report.kills_during_checks,
        "Requests that failed and were retried": report.failed_request_count,
        "Values acknowledged": report.value_count,
        "Decisions acknowledged": report.decision_count,
        "Of these lost, doubled or left unchecked": len(report.inconsistencies),
        "Slowest return of /healthz, in seconds": round(report.max_recovery_seconds),
    }
    rows = [[name, f"{count:,}"] for name, count in counts.items()]
    rows += [["The checks finished by themselves", "yes" if report.are_checks_finished else "no"]]
    rows += [[inconsistency, ""] for inconsistency in report.inconsistencies[:10]]
    return [ReportTable(f"{KILL_COUNT} times kill -9 (simulated)", ["", "Count"], rows)]
