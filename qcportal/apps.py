"""The app configuration that loads Celery, which a bare `import qcportal` must not do."""

import logging
from importlib import import_module
from typing import cast

from celery.signals import after_task_publish, beat_init, setup_logging
from celery.utils.log import get_multiprocessing_logger
from django.apps import AppConfig

from qcportal.paths import get_heartbeat_path


class SiteConfig(AppConfig):
    name = "qcportal"

    def ready(self) -> None:
        import_module("qcportal.celery")


@setup_logging.connect
def _configure_celery_logging(**kwargs: object) -> None:
    """Keep Django's log handlers: Celery installs its own only if this signal has no receiver."""
    logging.captureWarnings(True)
    cast(logging.Logger, get_multiprocessing_logger()).propagate = True


@beat_init.connect
def _start_heartbeat(**kwargs: object) -> None:
    """Touch a file for each published task. The health check reads it, as beat answers no ping."""
    after_task_publish.connect(lambda **kwargs: get_heartbeat_path().touch(), weak=False)
