"""What is not a basic block is refused, and a guess is flagged."""

import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from surrogatelib.x86 import Simulator, assemble, load_model
from surrogatelib.x86.files.assembly.assembler import read_assembly
from surrogatelib.x86.isa.control_flow import not_basic_blocks

IF_ELSE = """\
.L1:    movl    (%rdi), %eax
        testl   %eax, %eax
        js      .Lrare
        addl    %eax, %r8d
        jmp     .Lnext
.Lrare: cltd
        idivl   %ecx
.Lnext: addq    $4, %rdi
        cmpq    %rdi, %rsi
        jne     .L1
"""
# Each with the line of the instruction at fault.
NOT_BLOCKS = {
    "if and else": (IF_ELSE, 3),
    "if": ("1: testl %eax, %eax\njs 2f\nimull %eax, %eax\n2: decl %ecx\njnz 1b", 2),
    "two functions": (".text\nf:\nleal 1(%rdi), %eax\nret\n.p2align 4\ng:\nnegl %eax\nret", 4),
    "a tail call and a function": ("f: incl %edi\njmp *%rsi\ng: negl %eax\nret", 2),
    "two loops": ("1: decl %eax\njnz 1b\n1: decl %ecx\njnz 1b", 4),
    "nested loops": ("a: movl $9, %eax\nb: decl %eax\njnz b\ndecl %ecx\njnz a", 5),
    "a loop that is entered at its test": ("jmp b\na: incl %eax\nb: cmpl $9, %eax\njl a", 1),
    "code after a trap": ("incl %edi\nud2\nnegl %eax", 2),
    "a return in a macro": ("nop\n.macro done\nret\n.endm\ndone\nincl %eax", 1),
}
BLOCKS = {
    "a loop": "a: decl %eax\njnz a",
    "a loop with an exit": "a: cmpb $0, (%rdi)\nje out\nincq %rdi\njmp a\nout:",
    "a function": "pushq %rbx\ncall *%rsi\npopq %rbx\nret\nnop",
    "a function that is one loop": "testl %eax, %eax\nje b\na: decl %eax\njnz a\nb: ret",
    "a final trap": "incl %eax\nud2\nnop",
    "constants named like jumps": "incl %eax\nret\njitter = 5\nloops = 3",
    "a constant named like a return": "ret = 3\nincl %eax\nret",
    "code around a guarded loop": "je b\nincl %ebx\na: decl %eax\njnz a\nincl %ecx\nb: ret",
    "two ways to assemble it": "incl %eax\n.if 1\nret\n.else\nnegl %eax\nret\n.endif",
}
ENGINES = [
    ["predict"],
    ["predict", "--model", "adapted"],
    ["simulate"],
    ["simulate", "--engine", "builtin"],
]


def read(text):
    (batch,) = read_assembly(enumerate(text.split("\n"), 1), 1000)
    return batch


@pytest.fixture
def machine_code(mca, tmp_path):
    """Some assembly's bytes, in which jumps have their real distances."""

    def run(text):
        command = [mca.llvm.mc, "-triple=x86_64-linux", "-filetype=obj", "-o", tmp_path / "a.o"]
        subprocess.run(command, input=f"{text}\n", text=True, check=True)
        with (tmp_path / "a.o").open("rb") as file:
            return ELFFile(file).get_section_by_name(".text").data()

    return run


@pytest.mark.parametrize("name", NOT_BLOCKS)
def test_what_is_no_basic_block_is_refused_as_text_and_as_bytes(machine_code, name):
    text, line = NOT_BLOCKS[name]
    bad = read(text).bad_rows[0]
    assert (bad.line, bad.cause.kind) == (line, "not-a-basic-block")
    assert not_basic_blocks([machine_code(text)])[0].kind == "not-a-basic-block"


@pytest.mark.parametrize("name", BLOCKS)
def test_one_path_through_every_instruction_will_do(machine_code, name):
    assert not read(BLOCKS[name]).bad_rows
    assert not not_basic_blocks([machine_code(BLOCKS[name])])


def test_a_listings_jumps_keep_their_targets():
    listing = "  4:\tjs 9 <f+0x9>\n  6:\timul %eax,%eax\n  9:\tdec %ecx\n  b:\tjne 4 <f+0x4>"
    assert read(listing).bad_rows[0].cause.kind == "not-a-basic-block"


UNADDRESSED_IF = """\
<f>:
\t85 ff   \ttest   %edi,%edi
\t78 03   \tjs     <f+0x7>
\t0f af c0\timul   %eax,%eax
\tff c0   \tinc    %eax
\tc3      \tret"""


def test_a_listing_without_addresses_places_its_jumps_by_its_bytes():
    bad = read(UNADDRESSED_IF).bad_rows[0]
    assert (bad.line, bad.cause.kind) == (3, "not-a-basic-block")
    assert not read(UNADDRESSED_IF.replace("<f+0x7>", "<g+0x7>")).bad_rows


def test_a_listing_without_bytes_either_says_that_it_cannot_place_them(caplog):
    listing = "Disassembly of section .text:\n<f>:\n\tjs <f+0x5>\n\timul %eax,%eax\n\tret"
    assert not read(listing).bad_rows
    assert "line 3" in caplog.text


def test_the_jumps_and_padding_of_older_disassemblers_are_read():
    listing = (
        "  40:\t48 01 c3 \tadd %rax,%rbx\n  43:\te9 f8 ff ff ff \tjmpq 40 <f>\n"
        "  48:\t66 66 2e 0f 1f 84 00 \tdata32 nopw %cs:0x0(%rax,%rax,1)"
    )
    assert assemble(listing) == assemble("top: add %rax,%rbx; jmp top")


def test_no_bundled_block_is_refused(bundled):
    assert not not_basic_blocks(bundled)


@pytest.mark.parametrize("engine", ENGINES, ids=" ".join)
def test_every_engine_refuses_an_if_else_loop(cli, machine_code, engine):
    text = cli("x86", *engine, "-", stdin=IF_ELSE)
    assert (text.status, text.rows[0]["cycles_per_iteration"]) == (2, "")
    assert "<stdin>:3: not a basic block" in text.err

    code = cli("x86", *engine, "-", stdin=f"4801c3\n{machine_code(IF_ELSE).hex()}\nffc875fc\n")
    assert code.status == 2
    assert [bool(row["cycles_per_iteration"]) for row in code.rows] == [True, False, True]
    assert "<stdin>:2: not a basic block: the jump at byte 4" in code.err


@pytest.mark.parametrize("engine", ENGINES, ids=" ".join)
def test_every_engine_refuses_machine_code_that_goes_on_after_a_trap(cli, engine):
    result = cli("x86", *engine, "-", stdin="0f0bffc0\n")
    assert result.status == 2
    assert "not a basic block: the trap at byte 0" in result.err


def test_compile_leaves_out_what_is_no_basic_block(cli, machine_code, tmp_path):
    blocks = f"4801c3\n{machine_code(IF_ELSE).hex()}\n"
    result = cli("x86", "compile", "-", "--cpu", "haswell", "-o", tmp_path / "out", stdin=blocks)
    assert "<stdin>:2: not a basic block" in result.err
    assert "1 distinct blocks" in result.err


def test_a_marked_region_is_answered_with_a_warning(cli):
    text = f"# LLVM-MCA-BEGIN\n{IF_ELSE}# LLVM-MCA-END\n"
    assert read(text).warnings[0].cause.kind == "not-a-basic-block"
    result = cli("x86", "predict", "-", stdin=text)
    assert (result.status, result.rows[0]["unseen"]) == (0, "jmp")
    assert "Warning: <stdin>:4: not a basic block" in result.err


def test_a_loop_among_other_code_gets_a_warning():
    warning = read(BLOCKS["a function that is one loop"]).warnings[0]
    assert (warning.line, warning.cause.kind) == (4, "code-around-loop")
    assert not read(BLOCKS["a loop"]).warnings


def test_an_adapted_model_flags_what_is_never_timed():
    texts = ["call rax", "jne top; dec eax", "ret", "jmp rax", "dec eax; jne top"]
    blocks = list(map(assemble, texts))
    flagged = {0: ["call"], 1: ["jne"], 2: ["ret"], 3: ["jmp"]}
    assert load_model("adapted").explain(blocks).unseen == flagged
    assert not load_model("pretrained").explain(blocks).unseen
    # A loop is timed without its closing jump, so that jump changes nothing.
    with_jump, without = load_model("adapted").predict([blocks[-1], assemble("dec eax")])
    assert with_jump == pytest.approx(without)


@pytest.mark.parametrize("model", ["compiled", "adapted", "builtin"])
def test_a_repeated_string_instruction_is_flagged(model):
    explain = Simulator() if model == "builtin" else load_model(model).explain
    texts = ["rep; movsq", "rep stosb", "repne scasb", "popcnt rax, rcx"]
    unseen = explain(list(map(assemble, texts))).unseen
    assert [unseen.get(row) for row in range(4)] == [["movsq"], ["stosb"], ["scasb"], None]


@pytest.mark.parametrize("engine", ENGINES, ids=" ".join)
def test_a_prefix_has_one_answer_from_text_and_from_hex(cli, engine):
    texts = ["lock addl $1, (%rdi)", "lock; addl $1, (%rdi)", "lock incw (%rdi)", "rep; movsq"]
    regions = "".join(f"# LLVM-MCA-BEGIN\n{text}\n# LLVM-MCA-END\n" for text in texts)
    from_text = cli("x86", *engine, "-", stdin=regions).rows
    from_hex = cli("x86", *engine, "-", stdin="f0830701\nf0830701\n66f0ff07\nf348a5\n").rows
    assert from_text == [row | {"region": ""} for row in from_hex]


@pytest.mark.parametrize("end", ["ud2", "call abort", "call exit@PLT", "callq __assert_fail"])
def test_a_function_that_never_returns_is_not_joined_to_the_next(mca, end):
    batch = read(f"f: incl %edi\n{end}\ng: negl %eax\nret")
    assert (batch.bad_rows[0].line, batch.bad_rows[0].cause.kind) == (2, "not-a-basic-block")
    assert not read("f: incl %edi\ncall atexit\nnegl %eax\nret").bad_rows
