"""Hashes that depend on data alone, not on Python names or dictionary order."""

import hashlib
import json


def hash_json(data: object) -> str:
    """Return the hexadecimal SHA-256 of `data` as compact JSON with sorted keys."""
    text = json.dumps(data, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
