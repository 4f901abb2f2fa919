import socket

import pytest

from harness.pipeline.remote.messages import Beat, Channel, Chunk, Closed, Done, frame


@pytest.fixture
def ends():
    near, far = socket.socketpair()
    with near, far:
        yield Channel(near.fileno(), near.fileno(), silence=0.1), far


def test_a_silent_connection_is_given_up_in_both_directions(ends):
    channel, _ = ends
    with pytest.raises(Closed, match="silent"):
        channel.receive()
    with pytest.raises(Closed, match="silent"):
        channel.send(Chunk(bytes(16 << 20)))


def test_beats_are_sent_and_never_handed_on(ends):
    channel, far = ends
    with channel.beating():
        assert far.recv(len(frame(Beat()))) == frame(Beat())
    far.sendall(frame(Beat()) + frame(Done()))
    assert channel.receive() == Done()


def test_half_a_message_is_no_message(ends):
    channel, far = ends
    far.sendall(frame(Done())[:-1])
    far.close()
    with pytest.raises(Closed, match="closed"):
        channel.receive()
