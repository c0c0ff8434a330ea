"""Find the innermost loops of a binary or of a file of assembly: the command `x86 loops`.

1. `binaries` or `assembly` lists the file's jumps.
2. `graph` makes a control-flow graph of them, and finds the innermost loops in it.
3. `loop` joins the machine code along each *path*, which is one way round a loop.

A *node* of the graph is a basic block in the strict sense: it is entered only at its start, and
any jump is its last instruction. A *place* is a byte's offset in a binary's section, or a
statement's index in a file of assembly.
"""
