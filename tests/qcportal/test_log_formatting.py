"""Redaction of secrets, and filtering of duplicates, in the log."""

import logging
import sys

import pytest

from qcportal.log_formatting import DuplicateMessageFilter, RedactingFormatter


def format_log_entry(message, exc_info=None):
    return RedactingFormatter("the-key").format(
        logging.makeLogRecord({"msg": message, "exc_info": exc_info})
    )


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("signed with the-key", "signed with ***"),
        ("cannot reach redis://:hush@broker/0", "cannot reach redis://:***@broker/0"),
        ("host=db password=hush user=ada", "host=db password=*** user=ada"),
        (f"Authorization: Token {'0f' * 32}", "Authorization: Token ***"),
        ("GET /api/?token=hush&a=1", "GET /api/?token=***&a=1"),
        ("token 3 of ada at http://host:8000/a@b", "token 3 of ada at http://host:8000/a@b"),
    ],
)
def test_only_secrets_are_redacted(message, expected):
    assert format_log_entry(message).endswith(f": {expected}")


def test_environment_password_is_redacted_in_traceback(monkeypatch):
    monkeypatch.setenv("QCPORTAL_MAIL_URL", "smtp://ada:hu%2Fsh@mail")
    try:
        raise ValueError("refused: " + "/".join(["hu", "sh"]))
    except ValueError:
        assert format_log_entry("failed", sys.exc_info()).endswith("ValueError: refused: ***")


def test_continuation_lines_are_indented():
    assert format_log_entry("station\n2024-01-01 ERROR x").splitlines()[1].startswith(" ")


def test_duplicate_message_is_logged_once_in_ten_seconds():
    messages = [("down", 0), ("down", 9), ("down", 11), ("up", 12)]
    records = [logging.makeLogRecord({"msg": text, "created": time}) for text, time in messages]
    assert list(map(DuplicateMessageFilter().filter, records)) == [True, False, True, True]
