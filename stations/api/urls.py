"""The routes under /api/v1/."""

from django.urls import path
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerView
from rest_framework.routers import DefaultRouter

from stations.api.views import approvals, networks, reviews, runs, series, uploads, visits

router = DefaultRouter()
router.include_format_suffixes = False
router.register("networks", networks.NetworkViewSet, "network")
router.register("stations", networks.StationViewSet, "station")
router.register("series", series.SeriesViewSet, "series")
router.register("episodes", reviews.EpisodeViewSet, "episode")
router.register("decisions", reviews.DecisionViewSet, "decision")
router.register("visits", visits.VisitViewSet, "visit")
router.register("approvals", approvals.ApprovalViewSet, "approval")
router.register("events", reviews.EventViewSet, "event")
router.register("links", networks.LinkViewSet, "link")
router.register("exclusions", networks.ExclusionViewSet, "exclusion")
router.register("runs", runs.RunViewSet, "run")
router.register("uploads", uploads.UploadViewSet, "upload")

urlpatterns = [
    path("schema/", SpectacularJSONAPIView.as_view(), name="api-schema"),
    path("docs/", SpectacularSwaggerView.as_view(url_name="api-schema"), name="api-docs"),
    *router.urls,
]
