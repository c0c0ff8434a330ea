"""x86 basic blocks, llvm-mca and its surrogates."""
