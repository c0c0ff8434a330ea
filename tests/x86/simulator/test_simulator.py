"""The built-in simulator against known answers, and against the real llvm-mca."""

import json
from dataclasses import replace

import numpy as np
import pytest

from surrogatelib import UserError
from surrogatelib.core.metrics import mape
from surrogatelib.x86 import LlvmMca, Simulator, TunedMca, assemble, load_table, table_space
from surrogatelib.x86.llvm.tools import find_llvm
from surrogatelib.x86.models.wide_coverage import known_blocks
from surrogatelib.x86.simulator.builtin import MAX_INSTRUCTIONS
from surrogatelib.x86.simulator.loading import SHIPPED_LLVM_MAJOR, SHIPPED_TABLES
from surrogatelib.x86.simulator.probing.enumeration import examples
from surrogatelib.x86.simulator.probing.from_llvm import read_table
from surrogatelib.x86.simulator.tables.schema import MACHINE_SETTINGS, MAX_VALUE, MICRO_OPS

same_llvm = pytest.mark.skipif(find_llvm().major != SHIPPED_LLVM_MAJOR, reason="other tables")


@pytest.fixture(scope="module")
def haswell():
    return Simulator(load_table("default", "haswell"))


@pytest.mark.parametrize(
    ("text", "parameters", "cycles"),
    [
        ("imul rax, rcx", {}, 3),
        ("imul rax, rcx", {"IMUL64rr.latency": 40}, 40),
        ("imul rax, rcx, 9; imul rbx, rcx, 9", {}, 2),
        ("imul rax, rcx, 9", {"IMUL64rri8.HWPort1": 7}, 7),
        ("mov rax, rcx", {"dispatch_width": 2}, 0.5),
        ("mov rax, rcx", {"MOV64rr.micro_ops": 9}, 3),
        ("mov rax, [rax]", {}, 5),
        ("mov rax, [rdi]", {"reorder_buffer": 1}, 7),
        ("mov rax, [rdi]", {"load_queue": 1}, 7),
        ("mov rax, rcx", {"retire_width": 1}, 1),
        ("add rax, [rdi]", {}, 1),
        ("add rax, [rdi]", {"ADD64rm.read_advance": 2}, 4),
        ("add rax, [rax]", {}, 6),
        ("imul eax, eax; xor eax, eax", {}, 1),
        ("imul eax, eax; xor eax, ecx", {}, 4),
        ("add al, 1; add ah, 1", {}, 1),
    ],
)
def test_known_answers(haswell, text, parameters, cycles):
    assert haswell([assemble(text)], parameters).values[0] == pytest.approx(cycles, abs=0.1)


def test_zen_eliminates_moves_and_merges_partial_writes():
    zen = Simulator(load_table("default", "znver4"))
    blocks = [
        assemble("imul rax, rcx; mov rbx, rax; add rbx, 1; mov rax, rbx"),
        assemble("imul eax, eax; mov al, 1; mov ah, 1"),
    ]
    assert zen(blocks).values == pytest.approx([4, 5], abs=0.08)


@same_llvm
@pytest.mark.parametrize("cpu", SHIPPED_TABLES["default"])
def test_real_blocks_agree_with_llvm_mca(bundled, cpu):
    real = LlvmMca(cpu)(bundled[:500]).values
    ours = Simulator(load_table("default", cpu))(bundled[:500])
    assert ours.unseen == {238: ["stosq"]}  # which has a `rep`
    assert np.mean(ours.values == real) > 0.97
    assert mape(ours.values, real) < 0.005


@same_llvm
def test_instructions_of_every_kind_agree_with_llvm_mca(haswell, mca):
    pool, random = list(examples().values()), np.random.default_rng(0)
    known = known_blocks(pool, haswell.table)
    assert len(known) > 0.97 * len(pool)
    pairs = [known[a] + known[b] for a, b in random.integers(len(known), size=(500, 2))]
    assert np.mean(haswell(pairs).values == mca(pairs).values) > 0.9


@same_llvm
def test_every_event_is_in_llvm_mcas_cycle(haswell, mca):
    for text in [
        "mov rcx, [rdi]; imul rcx, rdx; push rcx; xor edx, edx",
        "add [rdi], eax; mfence; mov eax, [rsi]",
    ]:
        report = mca.report(assemble(text), "--timeline", "--timeline-max-iterations=5", "--json")
        theirs = json.loads(report)["CodeRegions"][0]["TimelineView"]["TimelineInfo"]
        ours = haswell.timeline(assemble(text), 5)
        for event in ("dispatched", "issued", "executed", "retired"):
            assert ours[event].tolist() == [row[f"Cycle{event.title()}"] for row in theirs]


@same_llvm
@pytest.mark.parametrize("seed", range(3))
def test_random_latencies_and_widths_agree_with_llvm_mca(haswell, bundled, seed):
    random = np.random.default_rng(seed)
    blocks = [*bundled[150 * seed : 150 * (seed + 1)], bytes.fromhex("f0830001")]
    names = table_space(haswell.table, blocks, ["latency"]).names
    parameters = {name: random.integers(0, 3 + 20 * seed) for name in names}
    parameters |= {
        name: random.integers(1, 9) for name in ("dispatch_width", "load_queue", "store_queue")
    }
    ours, real = (
        haswell(blocks, parameters).values,
        TunedMca(haswell.table)(blocks, parameters).values,
    )
    assert np.mean(ours == real) > 0.95
    assert ours[-1] == real[-1]
    assert mape(ours, haswell(blocks).values) > 0.2


@same_llvm
def test_the_shipped_table_is_what_llvm_mca_gives():
    assert read_table(LlvmMca("skylake")).digest == load_table("default", "skylake").digest


@pytest.mark.parametrize("seed", range(12))
def test_any_table_finishes_and_respects_its_width(haswell, bundled, seed):
    random, table = np.random.default_rng(seed), haswell.table
    values = random.choice([0, 1, 2, 3, 7, MAX_VALUE][: 3 + seed % 4], len(table.values)).astype(
        np.int16
    )
    values[len(MACHINE_SETTINGS) :] *= random.random(table.rows.size) < random.uniform(0.1, 1)
    values[:2] = np.maximum(values[:2], 1)
    schedulers = {name: int(random.integers(1, 4)) for name in random.choice(table.resources, 3)}
    renamings = random.integers(0, 3, len(table.opcodes), np.int8)
    table = replace(
        table,
        values=values,
        schedulers=schedulers,
        renamings=renamings,
        merges_partial_writes=seed % 2 == 1,
    )
    simulator = Simulator(table)
    for block in bundled[20 * seed : 20 * seed + 20]:
        events = simulator.timeline(block, 20)
        assert (np.diff(events[["dispatched", "issued", "executed", "retired"]]) >= 0).all()
        assert events.dispatched.is_monotonic_increasing
        assert events.retired.is_monotonic_increasing
        micro_ops = table.rows[[table.opcodes[name] for name in events.opcode[:-1]], MICRO_OPS]
        assert (events.dispatched.iloc[-1] + 1) * table["dispatch_width"] >= micro_ops.sum(
            dtype=int
        )


def test_a_bad_block_costs_only_its_row(haswell):
    add = bytes.fromhex("4801c3")
    outputs = haswell([b"", add, b"\x48", add * (MAX_INSTRUCTIONS + 1), b"\xf0\x83\x00\x01", add])
    assert {row: cause.kind for row, cause in outputs.errors.items()} == {
        0: "empty-block",
        2: "truncated-instruction",
        3: "block-too-long",
    }
    assert outputs.values[[1, 5]].tolist() == [1.03, 1.03]
    assert len(haswell([]).values) == 0


def test_a_missing_opcode_is_flagged_and_still_gets_a_number():
    skylake = Simulator(load_table("default", "skylake"))
    outputs = skylake([bytes.fromhex("4801c3"), assemble("vaddps zmm0, zmm0, zmm1")])
    assert outputs.unseen == {1: ["vaddps"]}
    assert outputs.values[1] == 1.03


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"ADD64r.latency": 1}, "did you mean ADD64r"),
        ({"ADD64rr.latancy": 1}, "did you mean latency"),
        ({"width": 1}, "no setting 'width'"),
        ({"dispatch_width": 0}, "dispatch_width: expected a whole number from 1"),
        ({"ADD64rr.latency": 1.5}, "not 1.5"),
        ({"ADD64rr.latency": float("nan")}, "not nan"),
        ({"ADD64rr.latency": 70_000}, "to 10,000"),
        ({"ADD64rr.latency": "slow"}, "whole numbers"),
    ],
)
def test_bad_parameters_are_named(haswell, parameters, message):
    with pytest.raises(UserError, match=message):
        haswell([b"\x90"], parameters)
