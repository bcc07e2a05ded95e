"""The WSGI application."""

import gc
import os
from importlib import import_module

from django.conf import settings
from django.core.wsgi import get_wsgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "qcportal.settings")
application = get_wsgi_application()
import_module(settings.ROOT_URLCONF)  # once before gunicorn forks, instead of in every worker
gc.freeze()  # the collector skips these objects, so their memory stays shared between workers
