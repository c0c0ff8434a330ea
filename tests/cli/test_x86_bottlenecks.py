import pytest

LOOPS = """\
quick:  # LLVM-MCA-BEGIN
.L1:    addq $1, %rax
        jne .L1
        # LLVM-MCA-END
        ret
calling:
.L2:    call puts
        decl %ebx
        jne .L2
        ret
branchy:
.L3:    testl %eax, %eax
        js .L4
        imulq %rcx, %rcx
.L4:    imulq %rcx, %rcx
        jne .L3
        ret
"""


def test_loops_are_listed_slowest_first_with_their_caveats(cli):
    result = cli("x86", "loops", "-", stdin=LOOPS)
    assert result.status == 0
    assert result.out.startswith(
        "function,address,instructions,cycles_per_iteration,bottleneck,block\n"
    )
    assert [(row["function"], row["address"], row["bottleneck"]) for row in result.rows] == [
        ("branchy", ".L3", "dependence chain; branches inside (slowest of 2 paths)"),
        ("quick", ".L1", "dependence chain"),
        ("calling", ".L2", "calls inside"),
    ]
    slowest, quick, calling = result.rows
    assert float(slowest["cycles_per_iteration"]) == pytest.approx(6, abs=0.1)
    assert (calling["cycles_per_iteration"], calling["block"]) == ("", "")
    again = cli("x86", "predict", "-", stdin=f"{slowest['block']}\n{quick['block']}\n")
    assert [round(float(row["cycles_per_iteration"])) for row in again.rows] == [6, 1]


def test_a_loop_that_does_not_assemble_costs_only_itself(cli):
    result = cli("x86", "loops", "-", stdin=LOOPS.replace("decl %ebx", "decl %ebz"))
    assert (result.status, len(result.rows)) == (2, 2)
    assert "<stdin>:8: invalid register name" in result.err


@pytest.mark.parametrize(
    ("content", "status", "message"),
    [
        ("addq %rax, %rbx\nret\n", 0, "holds no loops"),
        ("", 2, "holds no instructions"),
        ("48ffc875fb\n4801c3\n", 2, "is not assembly"),
        ("int f(int n) {\n  while (n) n--;\n  return n;\n}\n", 2, "is not assembly"),
        (b"\x7fELF\x02", 2, "corrupt ELF file"),
        (b"!<arch>\n/     0\n\0\0\0\0\0\0\0\0\0\0\0\0", 2, "is a static library"),
        ('.include "other.s"\n', 2, "file:1: other files are not read"),
    ],
)
def test_a_file_with_no_loops_says_why(content, status, message, cli, write):
    result = cli("x86", "loops", write("file", content))
    assert (result.status, result.rows, message in result.err) == (status, [], True)


def test_explain_shows_each_good_block_and_names_each_bad_one(cli):
    result = cli("x86", "explain", "-", "--cpu", "skylake", stdin="480fafc14801d3\n48\nf0830701\n")
    assert result.status == 2
    assert "<stdin>:2: the instruction at byte 0 is truncated" in result.err
    assert "<stdin>:1\n3.03 cycles per iteration on skylake. Bottleneck: dependence" in result.out
    assert "100%  imul rax, rcx\n" in result.out
    assert "<stdin>:3\n" in result.out


def test_a_listing_of_loops_is_read_by_its_column_of_blocks(cli):
    header = "function,address,instructions,cycles_per_iteration,bottleneck,block\n"
    no_figure = cli("x86", "explain", "-", stdin=header + "main,0x11c0,7,,calls inside,\n")
    assert (no_figure.status, no_figure.out) == (2, "")
    explained = cli("x86", "explain", "-", stdin=header + "main,0x11c0,2,1.03,,ffc975fc\n")
    assert "  jne\n" in explained.out
