"""The routes under /upload/."""

from django.urls import path

from stations.upload import views

urlpatterns = [
    path("", views.show_upload_form, name="upload"),
    path("draft/<int:pk>/", views.show_staged_upload, name="upload-preview"),
    path("<int:pk>/", views.show_upload_report, name="upload-report"),
]
