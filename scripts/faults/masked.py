"""Faults in the masking, in the masked core's defences, and in the checks for leakage."""

from . import Fault

_CORE = "masked/test_core.py "
_LEAKAGE = "masked/test_core_leakage.py only_the_planted"
_PROBING = "masked/test_probing.py narrow_gadget and "

FAULTS = [
    Fault(
        "a missing refresh: the running AND takes its own mask back",
        "masked/_logic.py",
        "old.eq(new ^ refresh)",
        "old.eq(new)",
        _PROBING + "all-ecp5",
    ),
    Fault(
        "a missing refresh: the cross terms of an AND have no mask",
        "masked/_gadget.py",
        "a[n] & b[1 - n] ^ mask",
        "a[n] & b[1 - n]",
        _PROBING + "gate-ecp5",
    ),
    Fault(
        "a missing refresh: χ takes its random bits and does not use them",
        "masked/_keccak.py",
        "mask.word_select(x, 5 * _SLICES)",
        "0",
        "masked/test_gadgets.py own_bit_of_chi",
    ),
    Fault(
        "a shared mask: the five columns of χ take the same random bits",
        "masked/_keccak.py",
        "mask.word_select(x, 5 * _SLICES)",
        "mask.word_select(0, 5 * _SLICES)",
        "masked/test_gadgets.py own_bit_of_chi",
    ),
    Fault(
        "a missing refresh: the resident key keeps its shares",
        "_kem/profiles/masked/store.py",
        "        if self._several_sizes:\n",
        "        m.d.comb += key.i_mask.payload.eq(0)\n        if self._several_sizes:\n",
        "masked/test_core.py new_shares",
    ),
    Fault(
        "a missing register: an AND's cross terms can glitch into its result",
        "masked/_gadget.py",
        'plus[n], f"{name}_inner_share{n}")\n        ^ hold(m, enable, a[n]',
        "plus[n] ^ a[n]",
        _PROBING + "gate-ecp5",
    ),
    Fault(
        "two shares through one register",
        "_kem/profiles/masked/hasher.py",
        "        link(m, split.o[_SECRET], self.digest)\n",
        "        link(m, split.o[_SECRET], self.digest)\n"
        "        from ....masked._gadget import Signal, hold\n"
        "        m.d.sync += (odd := Signal()).eq(~odd & sponge.o.valid)\n"
        "        word = hold(m, ~odd, sponge.o.payload, 'word')\n"
        "        share = Cat(sponge.o.payload.share0, word.share1).word_select(odd, SHARE_BITS)\n"
        "        hold(m, 1, share, 'in_turn')\n",
        _LEAKAGE,
        slow=True,
    ),
    Fault(
        "an early join: whatever lies at a Join is joined, valid or not",
        "masked/_shares.py",
        "Mux(self.i.valid, share, 0)",
        "Value.cast(share)",
        _CORE + "only_what_is_sent",
    ),
    Fault(
        "the interval test forgets that an interval may wrap round q",
        "masked/_conversion.py",
        "greater[1].xor() ^ wraps",
        "greater[1].xor()",
        "masked/test_gadgets.py every_edge",
    ),
    Fault(
        "the generator gives masks before its seed is whole",
        "masked/_generator.py",
        "~self.i.ready & has_room(self.o)",
        "has_room(self.o)",
        "masked/test_gadgets.py whole_seed",
    ),
    Fault(
        "the four generators give the same masks",
        "_kem/profiles/masked/masks.py",
        "iv=n",
        "iv=0",
        _CORE + "no_two_generators",
    ),
    Fault(
        "masks are used whatever the health check says",
        "_kem/profiles/masked/masks.py",
        "self.bad_random.eq(health.failed)",
        "has_started.eq(first.o.valid)",
        _CORE + "stuck_masks",
    ),
    Fault(
        "a command that is refused its masks has cleared the end of the old key",
        "_kem/profiles/masked/store.py",
        "zero_fill.valid.eq(self.accepted)",
        "zero_fill.valid.eq(1)",
        _CORE + "stuck_masks",
    ),
    Fault(
        "the masked core imports a key whose halves disagree",
        "_kem/profiles/masked/check.py",
        "outcome.o.valid & ~outcome.o.payload",
        "0",
        _CORE + "halves_disagree",
    ),
    Fault(
        "the masked modulus test lets q pass",
        "masked/_conversion.py",
        "(self._modulus - 1) >> n - 1",
        "self._modulus >> n - 1",
        "masked/test_gadgets.py converted_and_checked",
    ),
    Fault(
        "a share of the comparison is held only once",
        "_kem/profiles/masked/arithmetic.py",
        'guarded_registers = r"all_equal',
        'guarded_registers = r"nothing',
        _CORE + "forged_decapsulation and all_share1",
    ),
    Fault(
        "a key's share loses its parity in the queue to the refresher",
        "_kem/profiles/masked/store.py",
        "bad_queue.eq(Cat(self._queue_errors).any())",
        "bad_queue.eq(0)",
        _CORE + "written_back",
    ),
    Fault(
        "a blind t-test: it leaves out the public side",
        "_leakage/cores.py",
        "ignored=ignore",
        'ignored=(*ignore, "machine.public.*")',
        _LEAKAGE,
        slow=True,
    ),
    Fault(
        "a blind t-test: it leaves out the logic between registers",
        "_leakage/meter.cc",
        "tests && s->kind == TESTED_GATE",
        "false && s->kind == TESTED_GATE",
        "masked/test_leakage.py wide_register and 400",
    ),
    Fault(
        "a blind t-test: it weighs whole registers only",
        "_leakage/meter.cc",
        "if (m.order == 1)",
        "if (false)",
        "masked/test_leakage.py wide_register and 400",
    ),
    Fault(
        "a blind t-test: it runs only a core's first parameter set",
        "cli/_leakage.py",
        "product(core.params,",
        "product(core.params[:1],",
        "masked/test_core_leakage.py every_set",
    ),
]
