import random

import numpy as np

from surrogatelib.x86 import bundled_loops
from surrogatelib.x86.isa import decoding_cache
from surrogatelib.x86.isa.decoding import _decode_apart, decode, decoding_error, instructions
from surrogatelib.x86.isa.decoding_cache import DecodingCache
from surrogatelib.x86.simulator.variants import variant_numbers

FIELDS = ["end", "code", "flags", "base", "index", "registers", "kinds", "scale", "length"]


def assert_decoded_alike(cache, blocks):
    records, starts = cache.decode(blocks)
    expected, expected_starts = _decode_apart(blocks)
    assert np.array_equal(starts, expected_starts)
    assert np.array_equal(records[FIELDS], expected[FIELDS])
    assert np.array_equal(variant_numbers(records), variant_numbers(expected))


def test_one_decoder_for_a_batch_gives_the_records_of_one_for_each_block(bundled):
    blocks = [b"", *bundled[:2000], *bundled_loops("test")[:200], b""]
    for batch in (blocks, [*blocks[:9], b"\x48", b"\x01\xc3", b"\x06", *blocks[9:20]]):
        for ours, expected in zip(decode(batch), _decode_apart(batch), strict=True):
            assert np.array_equal(ours, expected)


def test_real_code_is_decoded_from_the_cache_alone(bundled, monkeypatch):
    monkeypatch.setattr(decoding_cache, "decode", None)
    cache = DecodingCache()
    for blocks in (bundled[:5000], bundled_loops("test")[::4], [], [b""], bundled[:5000]):
        assert_decoded_alike(cache, blocks)


def test_random_instructions_that_differ_in_their_last_byte_are_told_apart():
    generator = random.Random(0)
    prefixes = ["", "66", "67", "48", "4866", "0f", "0f0f", "0f3a", "c4e3", "c5", "62", "8f", "8d"]
    cache = DecodingCache()
    valid_count = 0
    for _ in range(3000):
        code = bytes.fromhex(generator.choice(prefixes)) + generator.randbytes(15)
        first = code[: next(iter(instructions([code]))).len]
        if not decoding_error(first):
            valid_count += 1
            assert_decoded_alike(cache, [first, first[:-1] + b"\x00", first[:-1] + b"\xb4"])
    assert valid_count > 1000


def test_a_full_cache_starts_again():
    # Each of these is `add r64, [base + index * scale]`, or the like, with its own head.
    heads = [
        bytes([rex, opcode, 0x44 | register << 3, sib, 1])
        for rex in range(0x40, 0x50)
        for opcode in (0x01, 0x03, 0x29, 0x2B, 0x8B)
        for register in range(8)
        for sib in range(256)
    ]
    assert len(heads) > decoding_cache.CAPACITY
    cache = DecodingCache()
    for start in range(0, len(heads), 30_000):
        assert_decoded_alike(cache, [b"".join(heads[start : start + 30_000])])
