"""Pagination of the list endpoints."""

from rest_framework.pagination import LimitOffsetPagination
from rest_framework.request import Request

from stations.api.serializers.requests import PaginationParameters, validate_parameters

MAX_LIMIT = 5000


class StrictLimitOffsetPagination(LimitOffsetPagination):
    """DRF's pagination, except that an invalid `limit` or `offset` is rejected, not ignored."""

    def get_limit(self, request: Request) -> int:
        return min(
            validate_parameters(PaginationParameters, request.query_params)["limit"], MAX_LIMIT
        )

    def get_offset(self, request: Request) -> int:
        return validate_parameters(PaginationParameters, request.query_params)["offset"]
