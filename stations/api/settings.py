"""The Django settings of the REST API, which the site's settings import."""

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "stations.api.authentication.HashedTokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_THROTTLE_CLASSES": ["stations.api.throttling.RequestRateThrottle"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "stations.api.pagination.StrictLimitOffsetPagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "stations.api.errors.handle_api_exception",
    "URL_FORMAT_OVERRIDE": None,  # ?format= belongs to the downloads
}

SPECTACULAR_SETTINGS = {
    "TITLE": "qcportal",
    "DESCRIPTION": "Stations, checked values, episodes and decisions.",
    "VERSION": "1",
    "ENUM_NAME_OVERRIDES": {
        "StatusEnum": "stations.models.EpisodeStatus",
        "EventStatusEnum": "stations.models.EventStatus",
        "ActionEnum": "stations.models.Action",
    },
    "COMPONENT_SPLIT_REQUEST": True,  # so that the docs page offers to choose a file
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}
