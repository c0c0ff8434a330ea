import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from surrogatebook.studies.hot_loops import single_block_loops
from surrogatelib.x86 import intel_text
from surrogatelib.x86.isa.control_flow import not_basic_blocks
from surrogatelib.x86.loops.assembly import loops_in_assembly
from surrogatelib.x86.loops.binaries import loops_in_binary

KERNELS = Path(__file__).parents[3] / "benchmarks" / "loops" / "kernels.c"

# Each case is a function's body, and the mnemonics along each path of each innermost loop.
SHAPES = {
    "none": ("test %eax, %eax; je 1f; inc %eax; 1: ret", []),
    "a backward jump that is no loop": ("jmp 2f; 1: inc %eax; ret; 2: neg %eax; jmp 1b", []),
    "one block": ("neg %eax; 1: dec %ecx; jne 1b; ret", [["dec jne"]]),
    "nested": ("1: neg %eax; 2: dec %ecx; jne 2b; dec %edx; jne 1b; ret", [["dec jne"]]),
    "nested with one head": ("1: dec %ecx; jne 1b; neg %edx; jne 1b; ret", [["dec jne"]]),
    "two": ("1: dec %ecx; jne 1b; 2: inc %ecx; jne 2b; ret", [["dec jne"], ["inc jne"]]),
    "entered midway": ("jmp 2f; 1: inc %eax; 2: dec %ecx; jne 1b; ret", [["inc dec jne"]]),
    "an early exit": ("1: dec %eax; je 2f; neg %ecx; jne 1b; 2: ret", [["dec je neg jne"]]),
    "if and else": (
        "1: dec %eax; js 2f; inc %ebx; jmp 3f; 2: neg %ebx; 3: not %ecx; jne 1b; ret",
        [["dec js inc not jne", "dec js neg not jne"]],
    ),
    "an arm out of line": (
        "1: dec %eax; js 3f; 2: not %ecx; jne 1b; ret; 3: neg %ebx; jmp 2b",
        [["dec js not jne", "dec js neg not jne"]],
    ),
    "padding before the latch": (
        "jmp 1f; 4: neg %ebx; jmp 1f; nop; 3: not %ecx; jne 2f; 1: dec %eax; js 3b; jmp 4b; 2: ret",
        [["not jne dec js", "neg dec js"]],
    ),
    "a call in one arm": (
        "1: dec %eax; js 2f; call *%rbx; 2: not %ecx; jne 1b; ret",
        [["dec js not jne"]],
    ),
    "too many paths": ("1: " + "js 2f; inc %eax; 2: " * 7 + "jne 1b; ret", [[]]),
}


def mnemonics(block):
    return " ".join(line.split()[0] for line in intel_text(block).split("\n"))


def assembled(source, mca):
    output = source.with_suffix(".o")
    command = [mca.llvm.mc, "-triple=x86_64-linux", "-filetype=obj", source, "-o", output]
    subprocess.run(command, check=True)
    return output


@pytest.mark.parametrize("shape", SHAPES)
def test_text_and_binary_give_the_paths_of_each_innermost_loop(shape, mca, write):
    body, expected = SHAPES[shape]
    text = f".type e, @function\ne: ret\n.type f, @function\nf:\n{body.replace('; ', chr(10))}\n"
    source = write("f.s", text)
    from_text, bad_rows = loops_in_assembly(str(source))
    assert not bad_rows
    for loops in (from_text, loops_in_binary(assembled(source, mca))):
        assert [sorted(map(mnemonics, loop.paths)) for loop in loops] == list(map(sorted, expected))
        assert all(loop.function == "f" for loop in loops)
        assert not not_basic_blocks([path for loop in loops for path in loop.paths])
        has_branches = any(mark in body for mark in ("js ", "je 2f"))
        assert all(loop.has_branches == has_branches for loop in loops)


def test_functions_that_call_one_another_by_jumps_are_no_loop(mca, write):
    text = ".type f, @function\nf: inc %eax\njmp g\n.type g, @function\ng: neg %eax\njmp f\n"
    assert loops_in_binary(assembled(write("f.s", text), mca)) == []


@pytest.mark.skipif(not shutil.which("gcc") or not shutil.which("objdump"), reason="needs gcc")
def test_every_single_block_loop_is_found_in_each_form_of_a_compiled_file(tmp_path):
    def gcc(name, *flags):
        command = ["gcc", "-O2", "-march=haswell", "-g", *flags, KERNELS, "-o", tmp_path / name]
        subprocess.run(command, check=True)
        return tmp_path / name

    expected = single_block_loops(gcc("att.s", "-S").read_text())
    assert expected.total() >= 20
    library = gcc("library.so", "-shared", "-fPIC")
    sections = gcc("sections.o", "-c", "-ffunction-sections")
    listing = subprocess.run(["objdump", "-d", sections], check=True, capture_output=True).stdout
    (tmp_path / "listing.txt").write_bytes(listing)
    texts = [tmp_path / "att.s", gcc("intel.s", "-S", "-masm=intel"), tmp_path / "listing.txt"]
    for loops in [
        loops_in_binary(library),
        loops_in_binary(sections),
        *(loops_in_assembly(str(path))[0] for path in texts),
    ]:
        found = Counter((loop.function, loop.instructions) for loop in loops if loop.is_one_block)
        assert not expected - found


def test_a_label_that_recurs_is_that_of_the_jumps_own_function(write):
    body = ".loop: inc eax\n" + "neg ebx\n" * 9 + "jnz .loop\nret\n"
    loops, _ = loops_in_assembly(str(write("f.asm", f"L2norm:\n{body}second:\n{body}")))
    assert [(loop.function, loop.instructions) for loop in loops] == [
        ("L2norm", 11),
        ("second", 11),
    ]


def test_each_loop_has_the_constants_and_the_syntax_that_precede_it(write):
    loop = "1:\n.rept N\ninc eax\n.endr\njnz 1b\n"
    text = f".intel_syntax noprefix\nN = 3\n{loop}N = 5\n{loop}ret\n"
    loops, bad_rows = loops_in_assembly(str(write("f.s", text)))
    assert ([loop.instructions for loop in loops], bad_rows) == ([4, 6], [])


def test_an_unlinked_call_at_a_functions_end_says_nothing_of_the_next_function(mca, write):
    functions = {"die": "call exit", "step": "ret", "run": "1: call step\njne 1b\nret"}
    text = "".join(
        f".type {name}, @function\n{name}: {body}\n.size {name}, . - {name}\n"
        for name, body in functions.items()
    )
    (loop,) = loops_in_binary(assembled(write("f.s", text), mca))
    assert (loop.function, loop.has_calls) == ("run", True)


def test_a_loop_that_leaves_by_a_jump_table_is_marked(mca, write):
    source = write(
        "f.s", "f: inc %edi\n1: cmp $5, %eax\nja 2f\njmp *%rbx\n2: dec %ecx\njne 1b\nret\n"
    )
    for (loop,) in (loops_in_assembly(str(source))[0], loops_in_binary(assembled(source, mca))):
        assert (loop.function, loop.has_switch) == ("f", True)
