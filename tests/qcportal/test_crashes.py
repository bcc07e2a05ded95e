"""Recovery from one SIGKILL of each service. benchmarks/crashes.py runs the same with 50 kills."""

import re

import pytest

from tests.crashes import SERVICE_NAMES, run_crash_test


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("crashes")


@pytest.fixture(scope="module")
def report(directory):
    return run_crash_test(directory, kill_count=len(SERVICE_NAMES))


def test_acknowledged_data_is_stored_once_and_checked_after_kills(report):
    assert set(report.kills_by_service) == set(SERVICE_NAMES)
    assert min(report.decision_count, report.kills_during_checks) > 0
    assert (report.inconsistencies, report.are_checks_finished) == ([], True)


def test_services_log_to_one_stream_in_one_format(report, directory):
    log = (directory / "log").read_text()
    entries = [line for line in log.splitlines()[1:] if not line.startswith(" ")]
    entry_pattern = re.compile(r"\d{4}-\d\d-\d\d [\d:,]+ [A-Z]+ ([\w.]+): ")
    assert [line for line in entries if not entry_pattern.match(line)] == []
    assert "database: database system was not properly shut down" in log
    assert "The broker stopped" in log
    assert not re.search("[0-9a-f]{64}", log)
