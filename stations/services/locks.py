"""Database locks: a row lock for writes to a network, and advisory locks for claimed work."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar

from django.db import OperationalError, connection, transaction
from psycopg.errors import LockNotAvailable

from stations.models import Network, StagedUpload

LOCK_TIMEOUT_MS = 2000

_LOCK_NETWORK_SQL = "SELECT FROM stations_network WHERE id = %s FOR NO KEY UPDATE"
_is_timeout_enabled = ContextVar("is_timeout_enabled", default=False)
_timed_out_network_ids: set[int] = set()  # networks whose lock timed out in this process


class LockTimeoutError(OperationalError):
    """A transient error, like a lost connection: the work is retried later."""

    def __init__(self, network: Network) -> None:
        super().__init__(f"{network} is busy with a long change.")


@contextmanager
def lock_network(network: Network) -> Iterator[None]:
    """Open a transaction that blocks the network's other writers, but not its readers."""
    with transaction.atomic():
        _acquire_network_lock(network)
        yield


@contextmanager
def use_lock_timeout() -> Iterator[None]:
    """Make `lock_network` time out, so that one busy network does not delay the others.

    A timeout ends the block without raising.
    """
    token = _is_timeout_enabled.set(True)
    try:
        with suppress(LockTimeoutError):
            yield
    finally:
        _is_timeout_enabled.reset(token)


def get_locked_network_ids() -> set[int]:
    """Return the networks that timed out and are still locked; none outside `use_lock_timeout`."""
    if not _is_timeout_enabled.get():
        return set()
    if _timed_out_network_ids:
        with transaction.atomic():
            unlocked = Network.objects.select_for_update(no_key=True, skip_locked=True)
            _timed_out_network_ids.difference_update(
                unlocked.filter(pk__in=_timed_out_network_ids).values_list("pk", flat=True)
            )
    return _timed_out_network_ids


def try_staged_upload_lock(staged_upload: StagedUpload) -> AbstractContextManager[bool]:
    """Try to lock the import of `staged_upload`. The context yields whether that succeeded."""
    return _try_lock(-staged_upload.pk)


def try_advisory_lock(kind: int, pk: int) -> AbstractContextManager[bool]:
    """Try to lock a job `kind` for the group or network `pk`; yield whether that succeeded."""
    return _try_lock(kind << 48 | pk)


def _acquire_network_lock(network: Network) -> None:
    with connection.cursor() as cursor:
        if has_timeout := _is_timeout_enabled.get():
            if network.pk in get_locked_network_ids():
                raise LockTimeoutError(network)
            cursor.execute("SELECT set_config('lock_timeout', %s, true)", [str(LOCK_TIMEOUT_MS)])
        try:
            cursor.execute(_LOCK_NETWORK_SQL, [network.pk])
        except OperationalError as error:
            if not (has_timeout and isinstance(error.__cause__, LockNotAvailable)):
                raise
            _timed_out_network_ids.add(network.pk)
            raise LockTimeoutError(network) from error


@contextmanager
def _try_lock(key: int) -> Iterator[bool]:
    """Try a session-level advisory lock, which PostgreSQL releases if the process dies."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_lock(%s)", [key])
        [is_acquired] = cursor.fetchone()
        try:
            yield is_acquired
        finally:
            if is_acquired:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [key])
