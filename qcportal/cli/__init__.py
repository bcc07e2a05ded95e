"""The `qcportal` command. Each command imports its libraries only when it runs."""
