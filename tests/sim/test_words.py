"""Bytes into the words of a stream, and back."""

from random import Random

from hypothesis import given
from hypothesis import strategies as st

from kyberhdl.testing import from_words, to_message, to_words


@given(data=st.binary(max_size=40), width=st.integers(1, 70))
def test_words_are_the_digits_of_one_little_endian_number(data, width):
    for size in range(len(data) + 1):
        number, words = int.from_bytes(data[:size], "little"), to_words(data[:size], width)
        assert words == [(number >> n) % 2**width for n in range(0, 8 * size, width)]
        assert from_words(words, width) == number.to_bytes(-(-width * len(words) // 8), "little")


def test_a_megabyte_goes_into_words_and_back():
    """In a second or so. Helpers whose time grows with the square would take several minutes."""
    text = Random(1).randbytes(10**6)
    assert from_words(to_message(text, 64), 64) == text
