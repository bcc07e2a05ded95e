#!/usr/bin/env python
"""Run a Django management command with the site's database and broker started."""

import sys

from qcportal.cli.app import app

if __name__ == "__main__":
    app(["manage", *sys.argv[1:]], prog_name="qcportal")
