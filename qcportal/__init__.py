"""The Django project: settings, command line, embedded services and review dashboard."""
