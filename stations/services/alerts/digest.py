"""The e-mail digest, which reports each new serious episode and failed run once."""

import logging
from collections import defaultdict
from datetime import datetime, timedelta
from smtplib import SMTPDataError, SMTPRecipientsRefused
from urllib.parse import urlencode

from django.conf import settings
from django.contrib.auth.models import User
from django.core.mail import EmailMessage
from django.db import transaction
from django.db.models import Max, Q
from django.utils import timezone

from analytics.core.assessment import Flag
from analytics.core.formatting import format_count
from stations.models import Episode, Run, RunState, Subscription
from stations.models.episode import STALE_KIND
from stations.services import permissions

IS_SERIOUS = Q(flag=Flag.FAIL) | Q(peak=True) | Q(kind=STALE_KIND)
MAX_LISTED_ITEMS = 15  # per network and item type; the rest are only counted
_MAX_ITEM_CHARACTERS = 400

logger = logging.getLogger(__name__)


# By (network, item type), then by cause: a sentence and the path of its page.
type DigestItems = dict[tuple[str, str], dict[object, tuple[str, str]]]


def is_email_enabled() -> bool:
    """Return whether a mail server is configured."""
    return bool(settings.MAILERS)


def subscribe_user(user: User, address: str, hours: int) -> None:
    """Create or update the user's subscription. Episodes that already exist are not reported."""
    fields = {"address": address, "hours": hours, "error": ""}
    initial_fields = Episode.objects.aggregate(after_episode=Max("pk", default=0))
    Subscription.objects.update_or_create(
        user=user, defaults=fields, create_defaults=fields | initial_fields
    )


def unsubscribe_user(user: User) -> None:
    """Delete the digest subscription of `user`, if there is one."""
    Subscription.objects.filter(user=user).delete()


def send_due_digests(now: datetime | None = None) -> None:
    """Send the digests that are due. Items count as reported once the mail server accepts them."""
    if not is_email_enabled():
        return
    for pk in Subscription.objects.order_by("pk").values_list("pk", flat=True):
        queryset = Subscription.objects.filter(pk=pk)
        try:
            with transaction.atomic():  # the lock keeps a second worker from sending it too
                if subscription := queryset.select_for_update(skip_locked=True).first():
                    _send_digest(subscription, now or timezone.now())
        except (SMTPRecipientsRefused, SMTPDataError, ValueError) as error:
            logger.warning("A digest was refused, and will be tried again: %s", error)
            queryset.update(error="The mail server refused the last digest. Is the address right?")
        except OSError as error:
            logger.warning("The digests wait for the mail server: %s", error)
            queryset.update(
                error="The mail server is not taking mail. The digest waits until it does."
            )
            return


def _send_digest(subscription: Subscription, now: datetime) -> None:
    if subscription.sent and now < subscription.sent + timedelta(hours=subscription.hours):
        return
    user = subscription.user
    serious = (
        permissions.list_visible_episodes(user).filter_open().filter_faults().filter(IS_SERIOUS)
    )
    new_ids = set(serious.filter(pk__gt=subscription.after_episode).values_list("pk", flat=True))
    reported = Episode.objects.filter(pk__in=subscription.episodes).exclude(incident=None)
    unreported = serious.filter(pk__in=new_ids - set(subscription.episodes))
    # A fault that crosses the live start gains a second episode in the same incident.
    episodes = list(
        unreported.exclude(incident__in=reported.values("incident")).order_by_priority()
    )
    failed = permissions.list_visible_runs(user).filter(
        state=RunState.FAILED, finished__gte=subscription.created
    )
    runs = list(failed.exclude(pk__in=subscription.runs))
    if episodes or runs:
        _build_message(subscription.address, _collect_items(episodes, runs)).send()
        subscription.episodes += [episode.pk for episode in episodes]
        subscription.runs += [run.pk for run in runs]
        subscription.sent, subscription.error = now, ""
        subscription.save()


def _collect_items(episodes: list[Episode], runs: list[Run]) -> DigestItems:
    """Group the items: one per incident, per stale station, and per distinct run error."""
    digest_items: DigestItems = defaultdict(dict)
    for episode in episodes:
        series, network = episode.series, episode.series.station.network.name
        link = f"/?{urlencode({'network': network, 'episode': episode.pk})}"
        if episode.kind == STALE_KIND:
            digest_items[network, "silent station"].setdefault(
                series.station_id, (episode.reason, link)
            )
        else:
            text = f"{series}, {episode.kind} from {episode.start:%Y-%m-%d %H:%M} UTC. "
            cause = episode.incident_id or episode
            digest_items[network, "serious episode"].setdefault(
                cause, (text + episode.reason, link)
            )
    for run in runs:
        text = f"Run {run.pk} failed at {run.finished:%Y-%m-%d %H:%M} UTC: {run.error}"
        link = f"/?{urlencode({'network': run.network.name, 'screen': 'runs'})}"
        digest_items[run.network.name, "failed run"].setdefault(run.error, (text, link))
    return digest_items


def _build_message(address: str, digest_items: DigestItems) -> EmailMessage:
    """Build a plain-text message whose headers contain no user input except `address`."""
    totals: dict[str, int] = defaultdict(int)
    lines = []
    for (network, noun), items in sorted(digest_items.items(), key=lambda section: section[0][0]):
        totals[noun] += len(items)
        lines += [f"{_sanitise_line(network)}: {format_count(len(items), noun)}", ""]
        for text, path in list(items.values())[:MAX_LISTED_ITEMS]:
            lines += [f"- {_sanitise_line(text)}", *_format_link_lines(path)]
        if len(items) > MAX_LISTED_ITEMS:
            lines.append(f"- and {len(items) - MAX_LISTED_ITEMS:,} more")
        lines.append("")
    lines += [
        "To change or stop this digest, open Alerts in the portal.",
        *_format_link_lines("/alerts/"),
    ]
    subject = ", ".join(format_count(count, noun) for noun, count in totals.items())
    headers = {"Auto-Submitted": "auto-generated"}  # suppresses out-of-office replies
    return EmailMessage(f"qcportal: {subject}", "\n".join(lines), to=[address], headers=headers)


def _sanitise_line(text: str) -> str:
    """Reduce `text` to one printable line, so that a name cannot forge further items."""
    return " ".join(
        "".join(
            character if character.isprintable() else " "
            for character in text[:_MAX_ITEM_CHARACTERS]
        ).split()
    )


def _format_link_lines(path: str) -> list[str]:
    return [f"  {settings.SITE_URL}{path}"] if settings.SITE_URL else []
