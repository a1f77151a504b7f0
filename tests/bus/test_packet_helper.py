"""The C helper that writes requests and reads replies."""

import pytest

from kyberhdl.kem import Op, Status
from kyberhdl.params import ML_KEM_512

from ..support.cores import exchange
from ..support.driver import call, command, dirty, say
from .test_packet import DECAPS, ENCAPS, KEYGEN, TAG, refusal, reply, request

GOOD = exchange(ML_KEM_512)


def test_the_helper_makes_requests_and_reads_replies():
    ek, c, key, again, buffer = dirty(800, 768, 32, 32, 900)
    for (asked, answered), each in zip(
        (KEYGEN, ENCAPS, DECAPS),  # as test_packet.py has them from the gateware
        [
            command("keygen", 0, GOOD.seed, ek, 800),
            command("encaps", GOOD.m, GOOD.ek, 800, c, 768, key),
            command("decaps", 0, GOOD.c, 768, again),
        ],
    ):
        assert call("write_request", each, TAG, buffer, len(asked) - 1) == 0
        size = call("write_request", each, TAG, buffer, len(asked))
        assert buffer.raw[:size] == asked
        assert call("reply_bytes", each) == len(answered)
        assert say("read_reply", each, TAG, answered, len(answered)) == "success"
    assert (ek.raw, c.raw, key.raw, again.raw) == (GOOD.ek, GOOD.c, GOOD.key, GOOD.key)

    sealed = command("keygen", 0x1234, None, ek, 800)
    size = call("write_request", sealed, TAG, buffer, 900)
    assert buffer.raw[:size] == request(Op.KEYGEN, slot=0x1234)
    too_far = command("keygen", 0x10000, None, ek, 800)
    assert call("write_request", too_far, TAG, buffer, 900) == 0


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        (refusal(Status.NO_KEY), "no key"),
        (reply(GOOD.key, tag=1), "not this command's"),
        (reply(), "refused or lost"),
        (reply(GOOD.key + GOOD.key), "refused or lost"),
        (reply(GOOD.key, Status.NO_KEY), "refused or lost"),
        (refusal(11), "refused or lost"),
        (bytes(7), "refused or lost"),
    ],
    ids=range(7),
)
def test_the_helper_takes_no_other_reply_for_a_key(answer, result):
    [key] = dirty(32)
    decaps = command("decaps", 0, GOOD.c, 768, key)
    assert result in say("read_reply", decaps, TAG, answer, len(answer))
    assert key.raw == bytes(32)
