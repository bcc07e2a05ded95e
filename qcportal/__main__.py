"""Entry point of `python -m qcportal`."""

from qcportal.cli.app import app

app(prog_name="qcportal")
