"""The `/healthz` endpoint, and the checks of the database, the broker and the workers."""

from contextlib import suppress
from typing import Any

from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, JsonResponse
from django.views.decorators.cache import never_cache
from kombu.exceptions import OperationalError
from redis import RedisError

from qcportal.celery import app


def is_database_healthy() -> bool:
    """Return whether the database executes a query."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError:
        connection.close()
        return False
    return True


def is_broker_healthy() -> bool:
    """Return whether the broker accepts a connection at the first attempt."""
    try:
        with app.connection_for_write() as broker:
            broker.ensure_connection(max_retries=0)
    except OperationalError, RedisError:
        return False
    return True


class _AllQueuesServed(Exception):
    """Raised by the reply callback to stop waiting for further replies."""


def has_workers_for_all_queues() -> bool:
    """Return whether every queue has a worker. A busy worker still replies."""
    unserved_queues = set(app.amqp.queues)

    def record_reply(reply: dict[str, Any]) -> None:
        unserved_queues.difference_update(
            queue["name"] for worker_queues in reply.values() for queue in worker_queues
        )
        if not unserved_queues:
            raise _AllQueuesServed

    with suppress(_AllQueuesServed, OperationalError, RedisError):
        app.control.broadcast("active_queues", reply=True, timeout=1, callback=record_reply)
    return not unserved_queues


def get_health_report() -> dict[str, bool]:
    """Return the health of the database, the broker and the workers."""
    is_broker_up = is_broker_healthy()
    return {
        "database": is_database_healthy(),
        "broker": is_broker_up,
        "worker": is_broker_up and has_workers_for_all_queues(),
    }


@never_cache
def handle_health_check(request: HttpRequest) -> JsonResponse:
    """Respond with the health report: status 200 if every service is healthy, otherwise 503."""
    report = get_health_report()
    return JsonResponse(report, status=200 if all(report.values()) else 503)
