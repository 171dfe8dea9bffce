"""A long message crosses the link in pieces."""

import pytest

from torquewatch.link import PIECE_BYTES, Joiner, packets_of

SHORT, LONG = b"\x81short", b"\x82" + bytes(range(256)) * 1000


def heard(packets):
    joiner = Joiner()
    return [bytes(one) for packet in packets if (one := joiner.message_of(memoryview(packet)))]


@pytest.mark.parametrize("size", [1, PIECE_BYTES, PIECE_BYTES + 1, 2 * PIECE_BYTES, len(LONG)])
def test_a_message_of_any_length_comes_whole(size):
    packets = packets_of(LONG[:size])
    assert max(map(len, packets)) <= PIECE_BYTES + 1
    assert heard(packets * 2) == [LONG[:size]] * 2


def test_a_short_message_overtakes_a_long_one():
    first, *rest = packets_of(LONG)
    assert heard([first, SHORT, *rest]) == [SHORT, LONG]


def test_a_message_without_its_start_or_its_end_is_dropped():
    packets = packets_of(LONG)
    assert heard([*packets[1:], *packets[:-1], *packets]) == [LONG]
