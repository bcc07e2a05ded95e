"""Tests of the model file format, its schema and the migration from format 1."""

import dataclasses
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, get_args, get_origin

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from analytics.core.arrays import Floats
from analytics.core.schema import Stored, get_fields
from analytics.core.settings import Currents, TransformerConfig
from analytics.forecasting import weight_keys
from analytics.forecasting.base import Weights
from analytics.partitioned_pipeline import PartitionedModel
from analytics.serialization import codec

SCHEMA_PATH = Path(__file__).with_name("model_format_2.txt")
FORMAT_1_PATH = Path(__file__).parents[2] / "releases/0.1.0/saved-model/model/model.qcportal"


@dataclass
class Original:
    first: Annotated[Floats, Stored("minimum")]
    second: Annotated[Floats, Stored("maximum")]
    scale: Annotated[float, Stored("change_scale")] = 1


@dataclass
class Renamed:
    high: Annotated[Floats, Stored("maximum")]
    low: Annotated[Floats, Stored("minimum")]
    factor: Annotated[float, Stored("change_scale")] = 1


def describe_type(annotation, path):
    """Yield a line for each stored value below `path`, free of Python names."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (bool, int, float, str):
        yield f"{path}: {annotation.__name__}"
    elif origin is list:
        yield from describe_type(arguments[0], f"{path}[]")
    elif origin is dict:
        yield from describe_type(arguments[0], f"{path}{{key}}")
        yield from describe_type(arguments[1], f"{path}{{}}")
    elif type(None) in arguments:
        yield from describe_type(arguments[0], f"{path}?")
    elif dataclasses.is_dataclass(annotation):
        for name, field in sorted(get_fields(annotation).items()):
            yield from describe_type(field.annotation, f"{path}.{name}".lstrip("."))
    elif isinstance(annotation, type) and issubclass(annotation, tuple):
        yield f"{path}: ({', '.join(get_fields(annotation))})"
    else:
        yield f"{path}: array"


def describe_schema():
    key_groups = {
        **{f"weights of {name}": keys for name, keys in weight_keys.REQUIRED_KEYS.items()},
        **{f"optional weights of {name}": keys for name, keys in weight_keys.OPTIONAL_KEYS.items()},
        "calibration": weight_keys.CALIBRATION_KEYS,
        "architecture": TransformerConfig().model_dump(by_alias=True),
        "limits": Currents().model_dump(by_alias=True),
    }
    lines = [f"{name}: {' '.join(sorted(keys))}" for name, keys in key_groups.items()]
    return [*describe_type(PartitionedModel, ""), *lines]


def edit_document(data, edit):
    header, _, body = data.partition(b"\n")
    document = msgspec.msgpack.decode(zlib.decompress(body))
    edit(document)
    return header + b"\n" + zlib.compress(msgspec.msgpack.encode(document))


def get_first(mapping):
    return next(iter(mapping.values()))


def get_continuous(document):
    return document["model"]["models"][0]["continuous"]


def get_baseline(document):
    return get_first(get_continuous(document)["baselines"])


def get_weights(document):
    return get_first(get_continuous(document)["band_weights"])["statistical"]


def get_feature_names(document):
    return get_first(get_continuous(document)["live_detector"]["classifiers"])["feature_names"]


def test_schema_matches_recorded_format():
    assert codec.FORMAT == 2
    assert describe_schema() == SCHEMA_PATH.read_text().splitlines()


def test_renamed_and_reordered_fields_keep_their_values():
    loaded = codec.deserialize_model(
        codec.serialize_model(Original(np.zeros(2), np.ones(3), 5), Original), Renamed
    )
    assert (loaded.low.tolist(), loaded.high.tolist(), loaded.factor) == ([0, 0], [1, 1, 1], 5)


def test_field_without_stored_name_raises_type_error():
    @dataclass
    class Undeclared:
        scale: float

    with pytest.raises(TypeError, match=r"Undeclared\.scale"):
        codec.serialize_model(Undeclared(1), Undeclared)


def test_shared_array_is_loaded_once():
    array = np.arange(3.0)
    loaded = codec.deserialize_model(
        codec.serialize_model(Original(array, array), Original), Original
    )
    assert loaded.first is loaded.second


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(np.arange(6, dtype=np.float16).reshape(2, 3)),
        np.arange(10)[::3],
        np.array(5, "m8[us]"),
        np.array("text"),
        np.array([], str).reshape(-1, 3),
        np.array([True, False]),
    ],
)
def test_array_keeps_dtype_shape_and_order(array):
    loaded = codec.deserialize_model(codec.serialize_model({"array": array}, Weights), Weights)[
        "array"
    ]
    assert_array_equal(loaded, array, strict=True)
    assert loaded.flags.writeable
    assert loaded.flags.fnc == array.flags.fnc


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: get_baseline(document)["properties"].pop("is_signed"), "is_signed"),
        (lambda document: get_baseline(document).update(extra=1), "unknown fields.*extra"),
        (lambda document: get_baseline(document).update(change_scale="1"), "expected float"),
        (lambda document: get_weights(document).pop("delta"), "missing weights ..delta"),
        (lambda document: get_weights(document).pop("regimes"), "missing weights ..regimes"),
        (lambda document: get_weights(document).update(extra=0), "unknown weights ..extra"),
        (lambda document: get_feature_names(document).reverse(), "classifier feature 0"),
        (lambda document: get_feature_names(document).pop(), "classifier feature 43"),
        (lambda document: document["arrays"].pop(3), "unknown array id 3"),
        (lambda document: document.pop("arrays"), "expected the fields"),
    ],
)
def test_document_that_differs_from_schema_is_rejected(edit, message):
    data = PartitionedModel.from_bytes(FORMAT_1_PATH.read_bytes()).to_bytes()
    with pytest.raises(ValueError, match=message):
        PartitionedModel.from_bytes(edit_document(data, edit))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document["models"][0].pop("suspect_from"), "suspect_threshold"),
        (lambda document: document["models"][0].update(extra=1), "unknown format 1 field 'extra'"),
    ],
)
def test_format_1_document_with_other_fields_is_rejected(edit, message):
    with pytest.raises(ValueError, match=message):
        PartitionedModel.from_bytes(edit_document(FORMAT_1_PATH.read_bytes(), edit))


@pytest.mark.parametrize(("version", "message"), [(0, "too old"), (3, "newer"), (10, "newer")])
def test_unsupported_format_is_reported_as_older_or_newer(version, message):
    with pytest.raises(ValueError, match=message):
        PartitionedModel.from_bytes(b"qcportal model %d\n" % version)
