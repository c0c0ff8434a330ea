"""Write a tuned program as an object file and a C header, which need no Python and no Halide.

`object_file.py` compiles and links it. `driver.py` writes the C that calls its kernels in turn,
from the files in `templates/`.
"""
