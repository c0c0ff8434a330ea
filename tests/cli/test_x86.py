import re
import subprocess
import sys

import pytest

import surrogatelib
from surrogatelib.x86.workflows import compilation

MIXED = "4801c3\nzz\n488b\n\n06\n480fafc1\n"
LOOP = """\
# LLVM-MCA-BEGIN sum, scaled
.L3:    vmulsd  (%rsi,%rax,8), %xmm2, %xmm1
        vaddsd  %xmm1, %xmm0, %xmm0
        addq    $1, %rax
        cmpq    %rax, %rdx
        jne     .L3
# LLVM-MCA-END
# LLVM-MCA-BEGIN count
        addl $1, (%rdi)
# LLVM-MCA-END
"""


def cycles(result):
    """The values, with -1 for an empty one."""
    return [float(row["cycles_per_iteration"] or -1) for row in result.rows]


@pytest.mark.parametrize("command", ["predict", "simulate"])
def test_bad_rows_are_reported_and_the_rest_answered(cli, command):
    result = cli("x86", command, "-", stdin=MIXED)
    assert result.status == 2
    assert result.out.startswith("block,cycles_per_iteration,")
    assert [row["block"] for row in result.rows] == MIXED.split()
    assert cycles(result) == pytest.approx([1.03, -1, -1, -1, 3.03], rel=0.05)
    assert re.findall(r"<stdin>:(\d): ([a-z ]*[a-z])", result.err) == [
        ("2", "not hex"),
        ("3", "the instruction at byte"),
        ("5", "invalid instruction at byte"),
    ]


def test_simulate_gives_what_llvm_mca_gives_for_the_same_file(cli, mca):
    direct = subprocess.check_output(mca.command(), input=LOOP, text=True)
    result = cli("x86", "simulate", "-", stdin=LOOP)
    assert cycles(result) == [
        int(total) / 100 for total in re.findall(r"Total Cycles: +(\d+)", direct)
    ]
    assert [row["region"] for row in result.rows] == ["sum, scaled", "count"]
    assert result.rows[0]["simulator"] == f"llvm-mca {mca.llvm.version}"


def test_simulate_keeps_the_order_across_its_processes(cli):
    result = cli("x86", "simulate", "-", stdin="4801c3\n480fafc1\nzz\n" * 800)
    assert cycles(result) == [1.03, 3.03, -1] * 800
    assert result.err.count("not hex") == 800


def test_a_compilers_loop_is_predicted_with_its_branch(cli):
    result = cli("x86", "predict", "-", stdin=LOOP)
    assert (result.status, result.rows[0]["unseen"]) == (0, "")
    assert cycles(result)[0] == pytest.approx(3.13, rel=0.05)


def test_an_unseen_instruction_is_flagged_and_answered(cli):
    result = cli("x86", "predict", "-", stdin="62f17c4858c1\n4801c3\n")
    assert (result.status, [row["unseen"] for row in result.rows]) == (0, ["vaddps", ""])
    assert min(cycles(result)) > 0


def test_an_instruction_newer_than_the_decoder_is_flagged_and_answered(cli, mca):
    if mca.llvm.major < 19:
        pytest.skip("this LLVM has no APX")
    result = cli("x86", "predict", "-", stdin="imulq %rcx, %rax\naddq %r16, %r17\n")
    assert (result.status, result.rows[0]["unseen"]) == (0, "addq")
    assert cycles(result) == pytest.approx([3.03], rel=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["predict", "absent.hex"], "absent.hex: No such file"),
        (["predict", "."], "Is a directory"),
        (["predict", "-", "--cpu", "znver2"], "x86 compile --cpu znver2"),
        (["predict", "-", "--model", "absent"], "not a folder"),
        (["simulate", "-", "--cpu", "z80"], "knows no CPU"),
        (["compile", "-", "--cpu", "haswell", "-o", "out"], "too few"),
        (["extract", __file__], "test_x86.py"),
    ],
)
def test_mistakes_exit_2_with_a_message(cli, arguments, message):
    result = cli("x86", *arguments, stdin="4801c3\n")
    assert result.status == 2
    assert message in result.err


def test_predict_on_hex_needs_neither_torch_nor_llvm():
    script = """
import sys
sys.executable = "/absent/python"
sys.modules.update(torch=None, pandas=None, onnxruntime=None)
from surrogatelib.cli import main
sys.exit(main(["x86", "predict", "-", "--cpu", "ZNVER4"]))
"""
    out = subprocess.check_output(
        [sys.executable, "-c", script], input="480fafc1", text=True, env={"PATH": ""}
    )
    assert float(out.split()[1].split(",")[1]) == pytest.approx(3.03, rel=0.05)


def test_help_loads_nothing_heavy():
    script = "import sys, surrogatelib.cli as c; c.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "numba", "numpy"} & set(loaded)


def test_a_closed_pipe_is_no_error_message(tmp_path):
    (tmp_path / "many.hex").write_text("4801c3\n" * 100_000)
    command = [sys.executable, "-m", "surrogatelib", "x86", "predict", tmp_path / "many.hex"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"block,")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


def test_extracted_blocks_can_be_predicted(cli, mca, tmp_path):
    source = "addq %rax, %rbx\nret\nimulq %rcx, %rax\nret\n"
    command = [mca.llvm.mc, "-triple=x86_64-linux", "-filetype=obj", "-o", tmp_path / "f.o"]
    subprocess.run(command, input=source, text=True, check=True)
    extracted = cli("x86", "extract", tmp_path / "f.o", tmp_path / "f.o")
    assert (extracted.status, extracted.out) == (0, "block\n4801c3\n480fafc1\n")
    assert cycles(cli("x86", "predict", "-", stdin=extracted.out)) == pytest.approx(
        [1.03, 3.03], rel=0.05
    )


def test_compile_makes_a_surrogate_for_another_cpu(cli, bundled, tmp_path, monkeypatch, clock):
    monkeypatch.setattr(compilation, "_MOST_EPOCHS", 10)
    blocks = "".join(f"{block.hex()}\n" for block in bundled[:600])
    folder = tmp_path / "zen3"
    command = ["x86", "compile", "-", "--cpu", "znver3", "-o", folder, "--max-error"]

    missed = cli(*command, 0.0001, stdin=blocks)
    assert missed.status == 1
    assert "No candidate is within 0.01% MAPE" in missed.err
    best = min(float(row["validation_mape"]) for row in missed.rows)
    assert surrogatelib.load(folder).metrics["validation_mape"] == pytest.approx(best, rel=1e-4)

    assert cli(*command, 0.25, stdin=blocks).status == 0
    with_bad_row = cli(*command, 0.25, stdin=blocks + "zz\n")
    assert (with_bad_row.status, "<stdin>:601: not hex" in with_bad_row.err) == (2, True)
    assert cycles(cli("x86", "predict", "-", "--model", folder, stdin="4801c3")) == pytest.approx(
        [1.03], rel=0.3
    )
    assert "is for znver3" in cli("x86", "predict", "-", "--model", folder, "--cpu", "haswell").err


def test_an_executable_in_place_of_blocks_is_pointed_to_extract(cli, write):
    result = cli("x86", "predict", write("program", b"\x7fELF\x02"))
    assert result.status == 2
    assert "is an ELF binary; `surrogatelib x86 extract`" in result.err
