"""The routes of the dashboard's page, of its commands and of Dash."""

from django.urls import path, re_path

from qcportal.dashboard import views

urlpatterns = [
    path("", views.render_dashboard, name="dashboard"),
    path("dashboard/command", views.handle_command_request, name="dashboard-command"),
    re_path(r"^dashboard/_", views.forward_to_dash),
]
