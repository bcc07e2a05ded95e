"""The Django admin pages, which delegate to the services. Importing a module registers them."""

from django.contrib import admin

from stations.admin import network, qualifier, read_only, series, station, token, user

__all__ = ["network", "qualifier", "read_only", "series", "station", "token", "user"]

admin.site.site_header = admin.site.site_title = "qcportal administration"
