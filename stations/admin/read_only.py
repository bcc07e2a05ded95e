"""Read-only admin pages for runs and uploads."""

from collections.abc import Iterable
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html_join

from stations.admin.base import NetworkScopedAdmin
from stations.models import Run, RunState, Upload

_REFRESH_SECONDS = 3
_RUN_SUMMARY_FIELDS = ("network", "task", "state", "format_progress", "model", "refitted")
_ROW_COUNT_FIELDS = ("new", "repeated", "conflicting", "rejected")


def _format_lines(lines: Iterable[str]) -> str:
    """Return each escaped line in its own div, or a dash if there are none."""
    return format_html_join("", "<div>{}</div>", ([line] for line in lines)) or "-"


@admin.register(Run)
class RunAdmin(NetworkScopedAdmin):
    """Shows the progress or error of a run, and the notes of its fitted model."""

    list_display = ["__str__", *_RUN_SUMMARY_FIELDS, "created"]
    list_filter = [("network", admin.RelatedOnlyFieldListFilter), "state"]
    list_select_related = ["network", "model"]
    fields = [*_RUN_SUMMARY_FIELDS, "format_notes", "created", "started", "finished", "attempts"]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).defer("model__data")

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        """Make the browser reload the page until the run has finished."""
        response = super().change_view(request, object_id, *args, **kwargs)
        run = self.get_object(request, object_id)
        if run and not run.finished:
            response["Refresh"] = str(_REFRESH_SECONDS)
        return response

    @admin.display(description="progress or error")
    def format_progress(self, run: Run) -> str:
        """Return the current stage of a running run, and otherwise its error."""
        if run.state == RunState.RUNNING and run.stage:
            return f"{run.stage}: {run.done} of {run.total}"
        return run.error or "-"

    @admin.display(description="notes")
    def format_notes(self, run: Run) -> str:
        """Return the notes of the run's fitted model."""
        return _format_lines(run.model.notes if run.model else [])


@admin.register(Upload)
class UploadAdmin(NetworkScopedAdmin):
    """Shows the files, row counts and problems of an import."""

    list_display = ["__str__", "network", "format_file_names", "created", *_ROW_COUNT_FIELDS]
    list_filter = [("network", admin.RelatedOnlyFieldListFilter)]
    fields = [
        "network",
        "format_file_names",
        "user",
        "created",
        "replace",
        *_ROW_COUNT_FIELDS,
        "format_report",
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet:
        return super().get_queryset(request).prefetch_related("files")

    @admin.display(description="files")
    def format_file_names(self, upload: Upload) -> str:
        """Return the names of the imported files."""
        return _format_lines(file.name for file in upload.files.all())

    @admin.display(description="report")
    def format_report(self, upload: Upload) -> str:
        """Return the problems and notes of the import."""
        return _format_lines([*upload.problems, *upload.notes])

    def view_on_site(self, upload: Upload) -> str:
        return reverse("upload-report", args=[upload.pk])
