"""The root URL configuration."""

from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from qcportal.web.health import handle_health_check
from qcportal.web.login_throttling import throttle_login
from qcportal.web.subscriptions import manage_subscription

urlpatterns = [
    path("healthz", handle_health_check),
    path("login/", throttle_login(LoginView.as_view()), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("alerts/", manage_subscription, name="alerts"),
    path("admin/login/", throttle_login(admin.site.login)),
    path("admin/", admin.site.urls),
    path("api/v1/", include("stations.api.urls")),
    path("upload/", include("stations.upload.urls")),
    path("", include("qcportal.dashboard.urls")),
]
