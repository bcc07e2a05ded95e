"""The database tables. Only `stations.services` writes to them."""

from stations.models.alert import DeliveryStatus, Subscription
from stations.models.approval import Approval
from stations.models.change import Change, ChangeCause
from stations.models.chunk import (
    AssessmentChunk,
    CompactedChunk,
    HeldChunk,
    RawChunk,
    RepeatChunk,
    Summary,
)
from stations.models.decision import Action, Decision
from stations.models.episode import Episode, EpisodeStatus, Incident, UnsettledPeriod
from stations.models.event import Event, EventStatus
from stations.models.fitted_model import FittedModel, Group, Link
from stations.models.inbox_file import InboxFile
from stations.models.network import Membership, Network, Role
from stations.models.qualifier import Qualifier
from stations.models.run import CheckRequest, Job, JobKind, RequestKind, Run, RunState, RunTask
from stations.models.series import Channel, Season, Series, SeriesLayout
from stations.models.staged_upload import Source, StagedFile, StagedUpload
from stations.models.station import Exclusion, Station
from stations.models.token import Token
from stations.models.upload import Original, Upload, UploadFile, Withdrawal
from stations.models.visit import Visit, VisitKind

__all__ = [
    "Action",
    "Approval",
    "AssessmentChunk",
    "Change",
    "ChangeCause",
    "Channel",
    "CheckRequest",
    "CompactedChunk",
    "Decision",
    "DeliveryStatus",
    "Episode",
    "EpisodeStatus",
    "Event",
    "EventStatus",
    "Exclusion",
    "FittedModel",
    "Group",
    "HeldChunk",
    "InboxFile",
    "Incident",
    "Job",
    "JobKind",
    "Link",
    "Membership",
    "Network",
    "Original",
    "Qualifier",
    "RawChunk",
    "RepeatChunk",
    "RequestKind",
    "Role",
    "Run",
    "RunState",
    "RunTask",
    "Season",
    "Series",
    "SeriesLayout",
    "Source",
    "StagedFile",
    "StagedUpload",
    "Station",
    "Subscription",
    "Summary",
    "Token",
    "UnsettledPeriod",
    "Upload",
    "UploadFile",
    "Visit",
    "VisitKind",
    "Withdrawal",
]
