"""Conversion between model objects and documents of basic types, by their fields' stored names."""

import dataclasses
import operator
from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from analytics.core.arrays import Floats, Ints, Mask

_ARRAY_TYPES = (np.ndarray, Floats, Ints, Mask)
_SCALAR_ENCODERS: dict[type, Callable[[Any], Any]] = {
    bool: bool,
    int: operator.index,
    float: float,
    str: str,
}


@dataclasses.dataclass(frozen=True)
class Stored:
    """A field's name in model files: `Annotated[float, Stored("change_scale")]`."""

    name: str


class Field(NamedTuple):
    attribute: str
    annotation: Any


class Codec(NamedTuple):
    """Converters for one type. Their second argument maps an array to its id, or back."""

    encode: Callable[[Any, Callable[[np.ndarray], int]], Any]
    decode: Callable[[Any, dict[int, np.ndarray]], Any]


def get_fields(cls: type) -> dict[str, Field]:
    """Return the fields of a dataclass or named tuple, by stored name."""
    fields = {}
    for attribute, hint in get_type_hints(cls, include_extras=True).items():
        annotation, *metadata = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        names = [marker.name for marker in metadata if isinstance(marker, Stored)]
        if len(names) != 1 or names[0] in fields:
            raise TypeError(f"{cls.__name__}.{attribute} needs one unique Stored(name) annotation")
        fields[names[0]] = Field(attribute, annotation)
    return fields


@cache
def build_codec(annotation: Any) -> Codec:
    """Return the codec of `annotation`. Decoding raises ValueError for any other shape of data."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in _ARRAY_TYPES:
        return Codec(lambda array, add_array: add_array(array), _decode_array)
    if annotation in _SCALAR_ENCODERS:
        return _build_scalar_codec(annotation)
    if origin is UnionType and arguments[1:] == (NoneType,):
        return _build_optional_codec(build_codec(arguments[0]))
    if origin is list:
        return _build_list_codec(build_codec(arguments[0]))
    if origin is dict:
        return _build_dict_codec(*map(build_codec, arguments))
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return _build_dataclass_codec(annotation)
    if isinstance(annotation, type) and issubclass(annotation, tuple):
        return _build_tuple_codec(annotation)
    raise TypeError(f"{annotation} cannot be stored in a model file")


def _require_type(data: Any, *types: type) -> Any:
    if type(data) not in types:
        raise ValueError(f"expected {types[0].__name__}, got {type(data).__name__}")
    return data


def _decode_array(array_id: Any, arrays: dict[int, np.ndarray]) -> np.ndarray:
    if _require_type(array_id, int) not in arrays:
        raise ValueError(f"unknown array id {array_id}")
    return arrays[array_id]


def _build_scalar_codec(cls: type) -> Codec:
    encode, types = _SCALAR_ENCODERS[cls], (float, int) if cls is float else (cls,)
    return Codec(lambda value, _: encode(value), lambda data, _: cls(_require_type(data, *types)))


def _build_optional_codec(codec: Codec) -> Codec:
    return Codec(
        lambda value, add_array: None if value is None else codec.encode(value, add_array),
        lambda data, arrays: None if data is None else codec.decode(data, arrays),
    )


def _build_list_codec(codec: Codec) -> Codec:
    return Codec(
        lambda items, add_array: [codec.encode(item, add_array) for item in items],
        lambda data, arrays: [codec.decode(item, arrays) for item in _require_type(data, list)],
    )


def _build_dict_codec(keys: Codec, values: Codec) -> Codec:
    return Codec(
        lambda mapping, add_array: {
            keys.encode(key, add_array): values.encode(value, add_array)
            for key, value in mapping.items()
        },
        lambda data, arrays: {
            keys.decode(key, arrays): values.decode(value, arrays)
            for key, value in _require_type(data, dict).items()
        },
    )


def _build_tuple_codec(cls: type) -> Codec:
    """Store a named tuple by position, so that it can be the key of a map."""
    codecs = [build_codec(field.annotation) for field in get_fields(cls).values()]

    def encode(items: Any, add_array: Callable[[np.ndarray], int]) -> Any:
        pairs = zip(codecs, items, strict=True)
        return tuple(codec.encode(item, add_array) for codec, item in pairs)

    def decode(data: Any, arrays: dict[int, np.ndarray]) -> Any:
        if len(_require_type(data, list, tuple)) != len(codecs):
            raise ValueError(f"expected {len(codecs)} items, got {len(data)}")
        return cls(*[codec.decode(item, arrays) for codec, item in zip(codecs, data, strict=True)])

    return Codec(encode, decode)


def _build_dataclass_codec(cls: type) -> Codec:
    fields = get_fields(cls)
    codecs = [
        (name, field.attribute, build_codec(field.annotation)) for name, field in fields.items()
    ]

    def encode(instance: Any, add_array: Callable[[np.ndarray], int]) -> Any:
        return {
            name: codec.encode(getattr(instance, attribute), add_array)
            for name, attribute, codec in codecs
        }

    def decode(data: Any, arrays: dict[int, np.ndarray]) -> Any:
        if _require_type(data, dict).keys() != fields.keys():
            missing = [name for name in fields if name not in data]
            unknown = [name for name in data if name not in fields]
            raise ValueError(f"missing fields {missing}, unknown fields {unknown}")
        return cls(
            **{attribute: codec.decode(data[name], arrays) for name, attribute, codec in codecs}
        )

    return Codec(encode, decode)
