import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.errors import Unavailable
from harness.pipeline.remote import messages
from harness.pipeline.remote.messages import Chunk, Done, frame, take_message


@given(banner=st.binary(), step=st.integers(1, 40))
def test_messages_survive_banners_and_any_cutting(banner, step):
    sent = [Chunk(frame(Done("a frame inside another"))), Done()]
    stream = b"".join(banner + frame(message) for message in sent)
    buffer, taken = bytearray(), []
    for start in range(0, len(stream), step):
        buffer += stream[start : start + step]
        while message := take_message(buffer):
            taken.append(message)
    assert taken == sent


def test_damage_is_a_fault():
    with pytest.raises(Unavailable, match="checksum"):
        take_message(bytearray(frame(Chunk(b"sum 42")).replace(b"42", b"43")))


def test_another_protocol_is_named(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(messages, "PROTOCOL", 99)
        newer = frame(Done())
    with pytest.raises(Unavailable, match="speaks protocol 99"):
        take_message(bytearray(newer))
