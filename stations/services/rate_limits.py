"""Rate limits. They are counted in the broker, so all web processes and machines share them."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from django.conf import settings
from limits import RateLimitItem, RateLimitItemPerMinute
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import FixedWindowRateLimiter
from redis import RedisError

from stations.storage.hashing import hash_json

_fallback_limiter = FixedWindowRateLimiter(
    MemoryStorage()
)  # Per process, used while the broker is unreachable.


@dataclass(frozen=True)
class RateLimitCounter:
    """Allows `max_hits` hits in a fixed window from the first. Rejected hits do not extend it."""

    key_parts: tuple[object, ...]
    max_hits: int
    window_minutes: int = 1

    def record_hit(self) -> int:
        """Count a hit, and return the seconds to wait; 0 within the limit."""
        try:
            return self._record_hit_in(get_shared_limiter())
        except RedisError:
            return self._record_hit_in(_fallback_limiter)

    def reset_hits(self) -> None:
        """Clear the count, both in this process and in the broker."""
        _fallback_limiter.clear(*self._build_key())
        with suppress(RedisError):
            get_shared_limiter().clear(*self._build_key())

    def _record_hit_in(self, limiter: FixedWindowRateLimiter) -> int:
        if limiter.hit(*self._build_key()):
            return 0
        return max(
            math.ceil(limiter.get_window_stats(*self._build_key()).reset_time - time.time()), 1
        )

    def _build_key(self) -> tuple[RateLimitItem, str]:
        """Hash `key_parts`, because users sometimes type a password as their username."""
        digest = hash_json(self.key_parts)
        return RateLimitItemPerMinute(self.max_hits, self.window_minutes), digest


@cache
def get_shared_limiter() -> FixedWindowRateLimiter:
    """Return the limiter that stores its counts in the broker."""
    url = settings.CELERY_BROKER_URL.replace("+socket", "+unix").replace("virtual_host=", "db=")
    return FixedWindowRateLimiter(RedisStorage(url, socket_timeout=1, socket_connect_timeout=1))
