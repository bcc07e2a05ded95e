"""The upload pages: the file form, the preview, the import's progress and its report."""

from contextlib import suppress
from typing import Any, cast

from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db.models import Q, Sum
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from analytics.core.variables import VARIABLE_CATALOGUE
from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.models import HeldChunk, Network, Role, StagedFile, StagedUpload
from stations.services import permissions
from stations.services.errors import ConflictError, InvalidRequestError
from stations.services.ingestion import inbox, staged_uploads, uploads, visits
from stations.services.scheduling import runs
from stations.storage import original_files
from stations.templatetags.upload import replace_cli_options
from stations.upload import forms
from stations.upload.sparkline import build_sparkline

# The lengths of the lists on the pages.
MAX_SPARKLINES = 6
MAX_RECENT_UPLOADS = 15
MAX_PROBLEMS = 10
MAX_PREVIEW_STATIONS = 5
MAX_QUARANTINED_FILES = 50

_MAX_ID_DIGITS = 18  # fits a bigint


@login_required
def show_upload_form(request: HttpRequest) -> HttpResponse:
    """Show the upload form of a network.

    A POST stages the files, imports a table of visits or dismisses a quarantined file.
    """
    user = cast(User, request.user)
    networks = permissions.list_accessible_networks(user, Role.ADMINISTRATOR)
    networks_by_name = {network.name: network for network in networks}
    if not (networks_by_name or permissions.is_operator(user)):
        raise PermissionDenied
    network_name = request.GET.get("network") or next(iter(networks_by_name), "")
    if network_name and network_name not in networks_by_name:
        raise Http404
    network = networks_by_name.get(network_name)
    context: dict[str, Any] = {"networks": networks_by_name.values(), "network": network}
    if network is None:
        return render(request, "stations/upload/form.html", context)

    if request.POST.get("dismiss", "").isdecimal():
        inbox.dismiss_quarantined_file(user, int(request.POST["dismiss"][:_MAX_ID_DIGITS]))
        return redirect(request.get_full_path())
    sources = {source.name: source for source in network.sources.all()}
    form = forms.ParseOptionsForm(request.POST if request.method == "POST" else None)
    if visits_file := request.FILES.get("visits"):
        context |= _import_visits(user, network, visits_file, form)
    elif request.method == "POST":
        data_files = request.FILES.getlist("files")
        station_list = cast(Any, request.FILES.get("stations"))
        source = sources.get(request.POST.get("source", ""))
        try:
            staged_upload = staged_uploads.create_staged_upload(
                user, network, data_files, station_list, source
            )
            return redirect("upload-preview", staged_upload.pk)
        except InvalidRequestError as error:
            context["error"] = error
    context |= {"form": form, "sources": sources, **_build_history_context(user, network)}
    return render(request, "stations/upload/form.html", context)


@login_required
def show_staged_upload(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the preview of a staged upload, its progress once queued, or its report once imported.

    A POST saves the parse options, and queues the import if it has the parameter `import`.
    """
    user = cast(User, request.user)
    staged_upload = get_object_or_404(permissions.list_visible_staged_uploads(user), pk=pk)
    if staged_upload.upload_id:
        return redirect("upload-report", staged_upload.upload_id)
    network = staged_upload.network
    context: dict[str, Any] = {"staged_upload": staged_upload, "network": network}
    if staged_upload.is_queued:
        response = render(request, "stations/upload/progress.html", context)
        response["Refresh"] = "1"  # seconds
        return response

    initial = staged_upload.options | {"replace": staged_upload.replace}
    form = forms.ParseOptionsForm(request.POST or None, initial=initial)
    if network.timezone:
        form.fields["timezone"].widget.attrs["placeholder"] = network.timezone
    column_formset = forms.ColumnMappingFormSet(request.POST)
    if request.method == "POST" and form.is_valid() and column_formset.is_valid():
        mappings = {
            **ParseOptions.from_json(staged_upload.options).columns,
            **forms.get_changed_mappings(column_formset),
        }
        options = form.to_parse_options({} if "reset_columns" in request.POST else mappings)
        # A conflict means that another user queued the import first, which the page then shows.
        with suppress(ConflictError):
            should_replace = form.cleaned_data["replace"]
            staged_uploads.save_import_options(user, staged_upload, options, should_replace)
            if "import" in request.POST:
                staged_uploads.enqueue_import(user, staged_upload, form.cleaned_data["source"])
        return redirect(request.get_full_path())
    context |= _build_preview_context(user, staged_upload, form, request.GET.get("file"))
    return render(request, "stations/upload/preview.html", context)


@login_required
def show_upload_report(request: HttpRequest, pk: int) -> HttpResponse:
    """Show the row counts of an import and the progress of the check. A POST withdraws it."""
    user = cast(User, request.user)
    upload = get_object_or_404(permissions.list_visible_uploads(user), pk=pk)
    run = runs.find_pending_run(upload.network)
    context: dict[str, Any] = {
        "upload": upload,
        "network": upload.network,
        "run": run,
        "run_progress": uploads.format_run_progress(run) if run else None,
        "held_row_count": upload.held_chunks.aggregate(row_count=Sum("count"))["row_count"],
        "can_withdraw": permissions.has_role(user, upload.network, Role.ADMINISTRATOR),
    }
    if request.method == "POST":
        try:
            uploads.withdraw_upload(user, upload, request.POST.get("reason", ""))
            return redirect("upload-report", pk)
        except InvalidRequestError as error:
            context["error"] = error
    return render(request, "stations/upload/report.html", context)


def _build_history_context(user: User, network: Network) -> dict[str, Any]:
    """Return the template variables about the earlier uploads and the inbox of `network`."""
    recent_uploads = permissions.list_visible_uploads(user).filter(network=network)
    held_uploads = network.uploads.filter(
        withdrawal=None, pk__in=HeldChunk.objects.values("upload")
    )
    quarantined = inbox.list_quarantined_files(user).filter(Q(network=network) | Q(network=None))
    return {
        "recent_uploads": recent_uploads[:MAX_RECENT_UPLOADS],
        "uploads_with_held_rows": held_uploads[:MAX_RECENT_UPLOADS],
        "inbox_directory": settings.INBOX_DIRECTORY / network.name,
        "quarantined_files": quarantined[:MAX_QUARANTINED_FILES],
        "omitted_file_count": max(quarantined.count() - MAX_QUARANTINED_FILES, 0),
    }


def _import_visits(
    user: User, network: Network, uploaded_file: Any, form: forms.ParseOptionsForm
) -> dict[str, Any]:
    """Import a table of visits, and return the template variables of the result or the error."""
    if not form.is_valid():
        first_field_errors = next(iter(form.errors.values()))
        return {"error": first_field_errors[0]}
    try:
        with original_files.open_temporary_copy(uploaded_file.name, uploaded_file) as path:
            result = visits.import_visits(user, network, path, form.to_parse_options({}))
    except (FormatError, InvalidRequestError) as error:
        return {"error": replace_cli_options(error), "has_visit_error": True}
    return {"visit_import": result}


def _build_preview_context(
    user: User,
    staged_upload: StagedUpload,
    form: forms.ParseOptionsForm,
    selected_file_id: str | None,
) -> dict[str, Any]:
    """Return the template variables of the station list and the selected or first data file."""
    files = list(staged_upload.files.defer("content"))
    context: dict[str, Any] = {"form": form, "files": files}
    if station_list_file := next((file for file in files if file.lists_stations), None):
        context |= _build_station_list_context(user, station_list_file)
    data_files = [file for file in files if not file.lists_stations]
    if not data_files:
        return context | {"column_formset": forms.build_column_formset([])}
    selected_file = next(
        (file for file in data_files if str(file.pk) == selected_file_id), data_files[0]
    )
    preview = staged_uploads.preview_staged_file(user, selected_file)
    column_formset = forms.build_column_formset(preview.columns)
    records = [record for record in preview.records if len(record.times)]
    return context | {
        "selected_file": selected_file,
        "preview": preview,
        "option_fields": [
            form[name] for name in form.PARSE_OPTION_FIELDS if name != "sheet" or preview.sheets
        ],
        "column_formset": column_formset,
        "column_rows": list(zip(preview.columns, column_formset, strict=True)),
        "sparklines": [build_sparkline(record) for record in records[:MAX_SPARKLINES]],
        "omitted_series_count": max(len(records) - MAX_SPARKLINES, 0),
        "problems": preview.problems[:MAX_PROBLEMS],
        "variables": VARIABLE_CATALOGUE,
    }


def _build_station_list_context(user: User, file: StagedFile) -> dict[str, Any]:
    try:
        station_list = staged_uploads.read_staged_station_list(user, file)
    except FormatError as error:
        return {"error": error}
    sites = list(station_list.sites.items())[:MAX_PREVIEW_STATIONS]
    return {"station_list": station_list, "sites": sites}
