from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eva_pipeline import EvaError
from eva_pipeline.base.arrays import pack, unpack

ONE_TWO = (
    "84c40b5f5f6e6461727261795f5fc3c40464617461c4080000803f00000040c4056474797065a33c6634c40573686170659102"
)


def test_an_array_has_evas_bytes():
    assert pack(np.float32([1, 2])).hex() == ONE_TWO
    assert unpack(bytes.fromhex(ONE_TWO)).tolist() == [1, 2]


def test_a_numpy_scalar_keeps_its_type():
    assert msgpack.unpackb(pack(np.float32(1.5))) == {b"__npgeneric__": True, b"data": 1.5, b"dtype": "<f4"}
    assert type(unpack(pack(np.float32(1.5)))) is np.float32


def test_object_dtypes_are_refused_both_ways():
    with pytest.raises(EvaError, match="refused"):
        pack(np.array([{}]))
    with pytest.raises(EvaError, match="refused"):
        unpack(msgpack.packb({b"__ndarray__": True, b"data": b"\0" * 8, b"dtype": "|O", b"shape": [1]}))


junk = st.recursive(
    st.none() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | st.binary(), st.lists, max_leaves=5
)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    junk | st.binary(max_size=16),
    junk | st.sampled_from(["<f4", "|u1", "<U3", "<M8[ns]", "|S0"]),
    junk | st.lists(st.integers(-2, 4)),
)
def test_a_malformed_array_is_an_error_or_exactly_its_bytes(data, dtype, shape):
    with suppress(EvaError):
        array = unpack(msgpack.packb({b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": shape}))
        assert (array.tobytes(), list(array.shape)) == (data, shape)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.integers(1, len(ONE_TWO) // 2 - 1))
def test_a_torn_message_is_an_error(length):
    with pytest.raises(EvaError, match="not valid MessagePack"):
        unpack(bytes.fromhex(ONE_TWO)[:length])
