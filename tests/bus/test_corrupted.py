"""A core that finds itself damaged ends its packet early. Every host must still learn why."""

from functools import cache

import pytest

from kyberhdl import KEMError
from kyberhdl.bus import decode_reply
from kyberhdl.bus._dma import DMAKEM
from kyberhdl.host import SelfTestError, SerialKEM
from kyberhdl.kem import Op, Status
from kyberhdl.params import ML_KEM_512
from kyberhdl.sim._serial import SimulatedPort

from ..kem.test_wrappers import CLOCKS, WIDTH, design
from ..support.cores import exchange
from ..support.driver import CDriver, command, dirty, say
from ..support.registers import STATUS, Wishbone
from ..support.stand_in import StandIn, public_for
from .test_dma import System
from .test_packet import TAG, Host, refusal, reply, request

GOOD = exchange(ML_KEM_512)
# Of an ENCAPS, which gives 768 bytes of c and 32 of K.
each_cut = pytest.mark.parametrize("words", [1, 402, 764, 767, 768, 771, 796, 800])


@cache
def block():
    return DMAKEM(StandIn(width=8))


@each_cut
def test_through_the_registers(words):
    driver, (c, key) = CDriver(Wishbone(block())), dirty(768, 32)
    driver.cpu.bench.restore({"core.fuse": words})
    assert "damaged" in driver.encaps(GOOD.m, GOOD.ek, 800, c, 768, key)
    assert c.raw + key.raw == bytes(800) and not driver.cpu.get("status") & STATUS["fault"]
    assert "damaged" in driver.self_test() and "damaged" in driver.zeroize()
    assert driver.reset() == driver.zeroize() == "success"


@each_cut
def test_through_dma(words):
    system = System(Wishbone(block()))
    system.cpu.bench.restore({"core.fuse": words})
    m, ek, c, key = map(system.place, (GOOD.m, GOOD.ek, 768, 32))
    assert "damaged" in system.run(("encaps", m, ek, 800, c, 768, key), ("zeroize",))
    assert [each.result for each in system.requests] == 2 * [Status.CORRUPTED]
    assert system.holds(c, bytes(768)) and system.holds(key, bytes(32))


def test_through_packets():
    host = Host(design("packet"), clocks=CLOCKS)
    host.bench.step(300)
    host.bench.restore({"core.block.fuse": 100})
    cut = reply(public_for(Op.ENCAPS, WIDTH)[:400], Status.CORRUPTED)
    host.converse(
        (request(Op.ENCAPS, GOOD.m + GOOD.ek), cut),
        (request(Op.ZEROIZE, bytes(8)), refusal(Status.CORRUPTED)),
    )
    assert decode_reply(cut) == (b"", Status.CORRUPTED, TAG)
    c, key = dirty(768, 32)
    encaps = command("encaps", GOOD.m, GOOD.ek, 800, c, 768, key)
    assert "damaged" in say("read_reply", encaps, TAG, cut, len(cut))
    assert c.raw + key.raw == bytes(800)


def test_through_the_serial_link():
    top = design("link")
    port = SimulatedPort(top, top.link, clocks=CLOCKS, probes=["*link.core__i*"])
    kem = SerialKEM(port, timeout=0.01, attempts=1)
    port.bench.restore({"top.core.block.fuse": 50})
    with pytest.raises(KEMError, match=r"CORRUPTED: .* reset it"):
        kem.encaps(GOOD.ek)
    with pytest.raises(SelfTestError, match="CORRUPTED"):
        kem.self_test()


@pytest.mark.parametrize("status", set(Status) - {Status.OK}, ids=lambda each: each.name)
def test_each_status_has_words_in_python_and_in_c(status):
    assert str(KEMError(status)).startswith(f"{status.name}: ")
    answer = refusal(status)
    assert "unknown" not in say("read_reply", command("zeroize"), TAG, answer, len(answer))
