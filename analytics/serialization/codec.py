"""The model file: a header line with the format number, then compressed MessagePack."""

import re
import zlib
from collections.abc import Hashable
from typing import Any, Literal, cast

import msgspec
import numpy as np

from analytics.core.schema import build_codec
from analytics.serialization import format1

FORMAT = 2
_HEADER = re.compile(rb"qcportal model (\d{1,9})")
_MIGRATIONS = {1: format1.migrate_document}  # each returns a document of the next format

# dtype, shape, order, buffer
type _ArrayEntry = tuple[str, tuple[int, ...], Literal["C", "F"], bytes]


def serialize_model[T](model: T, model_type: type[T]) -> bytes:
    """Serialise `model`. An array that several series share is stored once."""
    ids: dict[int, int] = {}
    entries: dict[int, _ArrayEntry] = {}

    def add_array(array: np.ndarray) -> int:
        if id(array) not in ids:
            ids[id(array)] = array_id = len(ids)
            entries[array_id] = _pack_array(array)
        return ids[id(array)]

    codec = build_codec(cast(Hashable, model_type))
    document = {"model": codec.encode(model, add_array), "arrays": entries}
    body = zlib.compress(msgspec.msgpack.encode(document), 1)  # zlib also adds a checksum
    return b"qcportal model %d\n" % FORMAT + body


def deserialize_model[T](data: bytes, model_type: type[T]) -> T:
    """Load a model of this format or an older one. Raise ValueError if `data` is unusable."""
    header, _, body = bytes(data).partition(b"\n")
    version = _parse_version(header)
    try:
        document = msgspec.msgpack.decode(zlib.decompress(body))
    except (zlib.error, msgspec.DecodeError) as error:
        raise ValueError("this model is damaged; fit it again") from error
    codec = build_codec(cast(Hashable, model_type))
    try:
        for source_version in range(version, FORMAT):
            document = _MIGRATIONS[source_version](document)
        if not isinstance(document, dict) or document.keys() != {"model", "arrays"}:
            raise ValueError("expected the fields 'model' and 'arrays'")
        model: T = codec.decode(document["model"], _unpack_arrays(document["arrays"]))
    except (TypeError, ValueError) as error:
        raise ValueError(f"this model is incompatible ({error}); fit it again") from error
    return model


def _parse_version(header: bytes) -> int:
    match = _HEADER.fullmatch(header)
    if not match:
        raise ValueError("this is not a qcportal model")
    version = int(match[1])
    if version > FORMAT:
        raise ValueError("this model was saved by a newer qcportal; upgrade, or fit it again")
    if version < min(_MIGRATIONS):
        raise ValueError(f"model format {version} is too old to load; fit it again")
    return version


def _pack_array(array: np.ndarray) -> _ArrayEntry:
    if array.dtype.hasobject:
        raise TypeError("an array of dtype object cannot be stored in a model file")
    order: Literal["C", "F"] = "F" if array.flags.fnc else "C"
    return array.dtype.str, array.shape, order, array.tobytes(order)


def _unpack_arrays(entries: Any) -> dict[int, np.ndarray]:
    """Copy each buffer, because compiled functions need writable, aligned arrays."""
    return {
        array_id: np.frombuffer(buffer, dtype).reshape(shape, order=order).copy("K")
        for array_id, (dtype, shape, order, buffer) in dict(entries).items()
    }
