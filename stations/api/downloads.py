"""Streaming of tables as file downloads."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request

from stations.formats.writers import CONTENT_TYPES, SELF_DESCRIBING_FORMATS, WRITERS
from stations.services.errors import InvalidRequestError


class JSONErrorNegotiation(DefaultContentNegotiation):
    """Ignores the Accept header, because the `format` parameter selects a download's format."""

    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        return JSONRenderer(), JSONRenderer.media_type


def build_download_response(
    tables: Iterator[pa.Table], format: str, name: str, allow_empty: bool = False
) -> HttpResponseBase:
    """Stream `tables` as the file `name`.`format`.

    A self-describing format cannot be empty: without rows, respond with 204 if `allow_empty`, and
    otherwise raise InvalidRequestError.
    """
    if format in SELF_DESCRIBING_FORMATS:
        tables = filter(len, tables)
        if (first_table := next(tables, None)) is None:
            if allow_empty:  # for a polling client, an empty result is not an error
                return HttpResponse(status=204)
            raise InvalidRequestError(
                f"There are no values in this period to make a .{format} file of."
            )
        tables = chain([first_table], tables)
    body = WRITERS[format](tables)
    body = chain([next(body, b"")], body)  # raises a writer's error before the status line is sent
    if format == "json":  # the shape of a paginated list, so that one client reads both
        body = chain([b'{"next":null,"results":'], body, [b"}"])
    disposition = content_disposition_header(format != "json", f"{slugify(name)}.{format}")
    return StreamingHttpResponse(
        body, content_type=CONTENT_TYPES[format], headers={"Content-Disposition": disposition}
    )
