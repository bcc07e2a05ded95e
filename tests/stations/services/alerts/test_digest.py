"""The digest, through a real mail server on loopback."""

import re
import socket
from datetime import timedelta
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from django.utils import timezone

from stations import tasks
from stations.models import Episode, Role, Subscription
from stations.services import configuration
from stations.services.alerts import digest
from stations.services.review import episode_decisions
from stations.services.scheduling import runs
from tests.stations.helpers import NAN, create_member, import_series, run_fake_check


class Mailbox(list):
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = message_from_bytes(envelope.content, policy=policy.default)
        message.recipients, message.text = envelope.rcpt_tos, message.get_content()
        self.append(message)
        return "250 OK"


def build_mailers(port):
    return {"default": {"OPTIONS": {"host": "127.0.0.1", "port": port, "timeout": 30}}}


@pytest.fixture
def mail(settings):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings.MAILERS = build_mailers(port)
    settings.SITE_URL = "https://qc.example"
    server = Controller(mailbox := Mailbox(), hostname="127.0.0.1", port=port)
    server.start()
    yield mailbox
    server.stop()


@pytest.fixture
def subscriber(reviewer):
    digest.subscribe_user(reviewer, "reviewer@example.org", 1)
    return reviewer


def create_failed_episodes(network, station="A", count=1):
    """Return `count` episodes with flag 4 at `station`."""
    episodes = run_fake_check(import_series(network, [99, 1] * count, station=station))
    Episode.objects.filter(series__station__code=station).update(flag=4)
    return episodes


def send_digests_after(hours):
    digest.send_due_digests(timezone.now() + timedelta(hours=hours))


def test_digest_reports_each_serious_item_once(network, reviewer, mail):
    create_failed_episodes(network, "Before")
    digest.subscribe_user(reviewer, "reviewer@example.org", 1)
    [serious], [decided], [stale] = (create_failed_episodes(network, name) for name in "ABC")
    episode_decisions.keep_episode(reviewer, decided)
    Episode.objects.filter(pk=stale.pk).update(kind="silent", flag=9, reason="C is silent.")
    [minor, _] = run_fake_check(import_series(network, [99, NAN, 1], station="Slight"))
    Episode.objects.update(peak=False)
    create_failed_episodes(configuration.get_or_create_network("Secret"), "Hidden")
    runs.finish_run(network.runs.get(), "Out of memory")
    tasks.send_digests()

    [message] = mail
    assert message.recipients == ["reviewer@example.org"]
    assert sorted(message["Subject"].removeprefix("qcportal: ").split(", ")) == [
        "1 failed run",
        "1 serious episode",
        "1 silent station",
    ]
    linked = re.findall(r"https://qc\.example/\?network=River&episode=(\d+)", message.text)
    assert set(map(int, linked)) == {serious.pk, stale.pk}
    assert "Out of memory" in message.text
    assert "https://qc.example/alerts/" in message.text

    send_digests_after(2)
    assert len(mail) == 1
    Episode.objects.filter(pk=minor.pk).update(peak=True)
    send_digests_after(0.9)
    assert len(mail) == 1
    send_digests_after(1.1)
    assert mail[1]["Subject"] == "qcportal: 1 serious episode"


def test_new_episode_of_a_reported_incident_is_not_sent(network, subscriber, mail):
    create_failed_episodes(network)
    send_digests_after(0)
    create_failed_episodes(network, "B")
    Episode.objects.update(incident=network.incidents.create(reason="One cause"))
    send_digests_after(2)
    assert len(mail) == 1


def test_long_list_is_truncated_and_counted(network, subscriber, mail):
    create_failed_episodes(network, count=digest.MAX_LISTED_ITEMS + 4)
    send_digests_after(0)
    send_digests_after(2)
    [message] = mail
    assert message.text.count("episode=") == digest.MAX_LISTED_ITEMS
    assert "- and 4 more" in message.text


def test_user_without_access_gets_no_digest(network, subscriber, mail):
    former_member = create_member(network, Role.VIEWER)
    digest.subscribe_user(former_member, "gone@example.org", 1)
    create_failed_episodes(network)
    former_member.memberships.all().delete()
    subscriber.is_active = False
    subscriber.save()
    send_digests_after(0)
    assert not mail


def test_names_cannot_inject_headers_or_items(network, subscriber, mail):
    create_failed_episodes(network)
    network.name = "Rhône&episode=1\r\nBcc: spy@example.org"
    network.save()
    network.stations.update(name="<b>Mill</b>\r\n.\r\n- forged")
    send_digests_after(0)
    [message] = mail
    assert (message.recipients, message["Bcc"]) == (["reviewer@example.org"], None)
    assert message.get_content_type() == "text/plain"
    assert "- <b>Mill</b> . - forged, water level" in message.text
    assert "network=Rh%C3%B4ne%26episode%3D1%0D%0ABcc" in message.text


def test_items_are_retried_while_mail_is_disabled_down_or_rejected(
    network, reviewer, mail, settings
):
    digest.subscribe_user(create_member(network, Role.VIEWER), "nobody@example.org", 1)
    digest.subscribe_user(reviewer, "reviewer@example.org", 1)
    create_failed_episodes(network)
    mailers, settings.MAILERS = settings.MAILERS, {}
    send_digests_after(0)
    assert not Subscription.objects.exclude(error="", sent=None).exists()
    with socket.socket() as unreachable_socket:
        unreachable_socket.bind(("127.0.0.1", 0))
        settings.MAILERS = build_mailers(unreachable_socket.getsockname()[1])
        send_digests_after(0)
    assert "not taking mail" in Subscription.objects.earliest("pk").error
    settings.MAILERS = mailers
    send_digests_after(0)
    assert [message.recipients for message in mail] == [["reviewer@example.org"]]

    rejected = Subscription.objects.exclude(error="").get()
    digest.subscribe_user(rejected.user, "somebody@example.org", 1)
    send_digests_after(0)
    assert [message.text for message in mail] == [mail[0].text] * 2


def test_users_subscribe_and_unsubscribe_themselves(client, subscriber, network):
    form_data = {"address": "me@example.org", "hours": 24}
    assert client.post("/alerts/", form_data).url.startswith("/login/")
    client.force_login(viewer := create_member(network, Role.VIEWER))
    assert "until the operator has set a mail server" in client.get("/alerts/").text
    rejected = client.post(
        "/alerts/", form_data | {"address": "me@example.org\nBcc: x@example.org"}
    )
    assert "valid email address" in rejected.text
    assert "Unsubscribe" in client.post("/alerts/", form_data, follow=True).text
    assert Subscription.objects.get(user=viewer).hours == 24
    client.post("/alerts/", {"unsubscribe": ""})
    assert Subscription.objects.get().user == subscriber
