"""Finds damage in compressed video without decoding it.

A packet is a chain of units that each state their size. Overwritten or zeroed bytes break the
chain as soon as they reach a unit's header. Damage inside one unit shows only in decoding.
"""

from collections.abc import Callable
from functools import partial

FramingCheck = Callable[[memoryview], bool]

# Where avcC and hvcC keep the width of a NAL unit's size field.
SIZE_WIDTH_AT = {"h264": 4, "hevc": 21}


def framing_check(codec: str, extradata: bytes) -> FramingCheck:
    """A test for one packet of a stream. For codecs without such a chain, any bytes pass."""
    if codec == "av1":
        return _obus_fit
    if codec in SIZE_WIDTH_AT and len(extradata) > SIZE_WIDTH_AT[codec] and extradata[0] == 1:
        return partial(_nal_units_fit, (extradata[SIZE_WIDTH_AT[codec]] & 3) + 1)
    return bool


def _nal_units_fit(width: int, packet: memoryview) -> bool:
    at, end = 0, len(packet)
    while at + width < end:
        size = int.from_bytes(packet[at : at + width])
        if size == 0 or packet[at + width] & 0x80:
            return False
        at += width + size
    return at == end


def _obus_fit(packet: memoryview) -> bool:
    at, end = 0, len(packet)
    while at < end:
        header = packet[at]
        if header & 0x80 or not header & 0x78:  # The forbidden bit, or the reserved type 0.
            return False
        if not header & 0x02:  # No size field: the unit is the rest of the packet.
            return True
        at += 2 if header & 0x04 else 1
        size = 0
        for shift in range(0, 56, 7):  # LEB128
            if at >= end:
                return False
            size |= (packet[at] & 0x7F) << shift
            at += 1
            if packet[at - 1] < 0x80:
                break
        at += size
    return at == end
