import re
from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exact_core.kernel.hexfloat import decode, encode


def spelled_by_python(value):
    return re.sub(r"\.?0*p", "p", value.hex())


def test_every_kind_of_float_is_spelled_as_python_reads_it():
    drawn = np.random.default_rng(0).integers(0, 1 << 32, 20_000, np.uint32)
    single_bits = np.uint32(1) << np.arange(32, dtype=np.uint32)
    bits = np.concatenate([drawn, drawn >> 9, drawn << 16, single_bits, single_bits - 1])
    floats = bits.view(np.float32)
    values = array("f", floats[np.isfinite(floats)].tobytes())
    text = encode(values)
    tokens = text.decode().split(" ")
    assert array("f", map(float.fromhex, tokens)).tobytes() == values.tobytes()
    assert [token for token in tokens if "0x0" not in token] == [
        spelled_by_python(value) for value in values if value
    ]
    assert decode(text, len(values)).tobytes() == values.tobytes()


def test_zeros_keep_their_signs():
    assert encode(array("f", [0.0, -0.0, -3.0])) == b"0x0p+0 -0x0p+0 -0x1.8p+1"


@pytest.mark.parametrize("value", ["nan", "inf", "-inf"])
def test_what_is_not_finite_is_never_written(value):
    with pytest.raises(ValueError, match="never written"):
        encode(array("f", [1, float(value)]))


@pytest.mark.parametrize(
    "text",
    [
        *("0x1.80p+1", "0x1.p+1", "0x1p+01", "0x1p-0", "0x1p1", "0x1.Ap+0", "0x2p+0", "0x0p+1"),
        *("0x1p+128", "0x1p-150", "0x1.8p-149", "0x1.000001p+0", "0x1.0000008p+0", "0x1p+1000"),
        *("+0x1p+0", "0x1p+0 ", " 0x1p+0", "0x1p+0\0", "0x1.8p", "1.500000", "infinity"),
    ],
)
def test_any_other_spelling_is_refused(text):
    with pytest.raises(ValueError, match=r"canonical|more than|too short"):
        decode(text.encode(), 1)


def test_a_count_that_the_text_cannot_hold_allocates_nothing():
    with pytest.raises(ValueError, match="too short"):
        decode(b"0x1p+0", 1 << 50)


@given(st.from_regex(rb"-?0x[01](\.[0-9a-f]{0,7})?p[+-][0-9]{1,4}", fullmatch=True))
def test_whatever_is_accepted_is_canonical(text):
    try:
        values = decode(text, 1)
    except ValueError:
        return
    assert encode(values) == text
