"""Forwarding of a service's log file to the supervisor's log."""

from types import SimpleNamespace

from qcportal.embedded import log_forwarding


def test_forwarder_logs_new_lines_and_truncates_large_file(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(log_forwarding, "MAX_LOG_BYTES", 50)
    path = tmp_path / "log"
    path.write_text("LOG:  old\n")
    service = SimpleNamespace(name="database", get_path=lambda suffix: path)
    forwarder = log_forwarding.LogForwarder(service)
    for line in ("FATAL:  no space\n", "12:M 04 Jan 2027 09:00:00.123 # low memory\n", "text\n"):
        with path.open("a") as file:
            file.write(line)
        forwarder.forward_new_lines()
    entries = [(record.levelname, record.message) for record in caplog.records]
    assert entries == [("ERROR", "no space"), ("WARNING", "low memory"), ("WARNING", "text")]
    assert path.read_text() == "text\n"
