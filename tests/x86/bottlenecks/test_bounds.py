import numpy as np
import pytest

from surrogatebook.studies.hot_loops import latency_bounds
from surrogatelib import UserError
from surrogatelib.x86 import Simulator, assemble, bundled_loops, explain_block, load_table
from surrogatelib.x86.bottlenecks.analysis import find_bounds
from surrogatelib.x86.bottlenecks.costs import CpuCosts
from surrogatelib.x86.bottlenecks.packing import costs_of
from surrogatelib.x86.bottlenecks.shares import bound_shares
from surrogatelib.x86.isa.decoding import decode

TABLES = {cpu: load_table("default", cpu) for cpu in ("haswell", "znver4")}


def bounds_of(blocks, cpu="haswell"):
    return find_bounds(blocks, *decode(blocks), costs_of(TABLES[cpu]))


@pytest.fixture(scope="module")
def blocks(bundled):
    return bundled[:1500] + bundled_loops("validation")[::15]


@pytest.mark.parametrize(
    ("text", "bound", "cycles"),
    [
        ("imul rax, rcx; imul rax, rcx", "chain", 6),
        ("imul rax, rcx; xor eax, eax", "chain", 0),
        ("mov eax, ebx; imul eax, eax", "chain", 0),
        ("mov al, bl; imul eax, eax", "chain", 3),  # the upper bytes survive the move
        ("add rax, [rdi]", "chain", 1),  # the load does not wait for rax
        ("mov rax, [rax]", "chain", 5),
        # This chain takes two iterations to come back to rax.
        ("imul rcx, rax, 3; mov rax, rbx; mov rbx, rcx", "chain", 2.5),
        ("imul r8, rax, 3; imul r9, rax, 3", "ports", 2),
        ("mov rax, [rdi]; mov rbx, [rdi]; mov rcx, [rdi]", "ports", 1.5),
        ("nop; nop; nop; nop; nop", "dispatch", 1.25),
        ("add [rdi], rax", "dispatch", 1),  # its three micro-ops leave one slot in four unused
    ],
)
def test_known_bounds_on_haswell(text, bound, cycles):
    assert bounds_of([assemble(text)]).summaries[bound][0] == pytest.approx(cycles)


@pytest.mark.parametrize("cpu", TABLES)
def test_the_chain_bound_is_the_time_on_a_cpu_with_no_other_limit(cpu, blocks):
    ideal = latency_bounds(blocks, TABLES[cpu])
    chain = bounds_of(blocks, cpu).summaries["chain"]
    assert (chain <= ideal + 0.02).all()
    # Under a cycle, the ideal CPU's dispatch or the order of its stores may be the limit.
    has_chain = ideal >= 1
    assert has_chain.sum() > 500
    assert np.isclose(chain, ideal, rtol=0.02)[has_chain].mean() > 0.99


@pytest.mark.parametrize("cpu", TABLES)
def test_the_simulator_never_beats_a_bound_and_is_usually_near_one(cpu, blocks):
    ratios = Simulator(TABLES[cpu])(blocks).values / bounds_of(blocks, cpu).largest
    assert ratios.min() >= 0.99
    assert np.median(ratios) < 1.1


def test_a_leading_lock_counts_as_an_instruction_as_in_llvm():
    leading, inner = bounds_of([bytes.fromhex("f0830701"), bytes.fromhex("66f0ff07")]).summaries
    assert (leading["instructions"], inner["instructions"]) == (2, 1)


@pytest.mark.parametrize("cpu", TABLES)
def test_the_shares_of_each_bound_add_up_to_it(cpu, blocks):
    bounds = bounds_of(blocks, cpu)
    shares = bound_shares(bounds, costs_of(TABLES[cpu]))
    for name in ("dispatch", "chain", "path"):
        totals = np.add.reduceat(getattr(shares, name), bounds.starts[:-1])
        assert totals == pytest.approx(bounds.summaries[name], rel=1e-4, abs=1e-4)


def test_damaged_costs_are_refused_before_compiled_code_reads_them():
    weights = costs_of(TABLES["haswell"]).to_weights()
    assert CpuCosts.from_weights(weights).dispatch_width == 4
    for name in ("usage_of_variant", "usages.port_row", "usages.end_write", "operands.source"):
        damaged = weights | {f"costs.{name}": np.full_like(weights[f"costs.{name}"], 255) * 200}
        with pytest.raises(UserError, match="damaged"):
            CpuCosts.from_weights(damaged)


@pytest.mark.parametrize(
    ("text", "bottleneck", "shares"),
    [
        ("add rbx, 1; imul rax, rcx; add rax, rbx", "dependence chain", [0, 3, 1]),
        ("imul r8, rax, 3; nop; imul r9, rax, 3", "port HWPort1", [1, 0, 1]),
        ("mov rax, [rdi]; mov rbx, [rsi]", "ports HWPort2 HWPort3", [0.5, 0.5]),
        ("nop; nop", "dispatch", [0.25, 0.25]),
        ("mov rax, rbx" + "; mov rax, [rax]" * 100, "dependence chain within an iteration", None),
    ],
)
def test_an_explanation_names_the_limit_and_the_instructions_at_fault(
    text, bottleneck, shares, drawn_figures
):
    why = explain_block(assemble(text), Simulator(TABLES["haswell"]))
    assert why.bottleneck == bottleneck
    assert why.shares[bottleneck].tolist() == (shares or [1] + [5] * 100)
    assert f"Bottleneck: {bottleneck}." in str(why)
    assert why._repr_html_().startswith(f'<img alt="{why.cycles:.2f} cycles')
    assert len(drawn_figures) == 1
