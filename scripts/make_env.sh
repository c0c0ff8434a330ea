#!/bin/sh
# Make or update .venv/: with conda's packages if there is a conda, else with venv and pip.
# CONDA names the tool to use; CONDA=none asks for venv and pip.
set -eu
prefix="$PWD/.venv"
conda="${CONDA:-}"
for tool in micromamba mamba conda; do
    if [ -z "$conda" ] && command -v "$tool" >/dev/null; then conda="$tool"; fi
done
if [ -d "$conda" ]; then conda="$conda/bin/conda"; fi  # some CI images set CONDA to its folder

if [ -n "$conda" ] && [ "$conda" != none ] && [ ! -f "$prefix/pyvenv.cfg" ]; then
    if ! cmp -s environment.yml "$prefix/environment.yml"; then
        rm -rf "$prefix"
        "$conda" env create --yes --quiet --prefix "$prefix" --file environment.yml
        cp environment.yml "$prefix/environment.yml"
    fi
else
    python="$(command -v python3.11 || command -v python3 || true)"
    if ! "${python:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "Python 3.11 or later is needed; or install micromamba, which brings its own." >&2
        exit 2
    fi
    [ -x "$prefix/bin/pip" ] || "$python" -m venv "$prefix"
    # On Linux the usual build of torch brings gigabytes of CUDA. Its makers publish one without.
    if [ "$(uname)" = Linux ] && ! "$prefix/bin/python" -c 'import torch' 2>/dev/null; then
        "$prefix/bin/pip" install --quiet 'torch==2.13.0+cpu' 2>/dev/null ||
            "$prefix/bin/pip" install --quiet 'torch==2.13.0+cpu' \
                --index-url https://download.pytorch.org/whl/cpu
    fi
fi
"$prefix/bin/python" -m pip install --quiet --constraint requirements.lock --editable '.[book,dev]'

"$prefix/bin/python" -c '
import sys
from surrogatelib.core.errors import UserError
from surrogatelib.x86.llvm import find_llvm
try:
    print("Set up .venv/, with llvm-mca", find_llvm().version)
except UserError as error:
    print("Set up .venv/, but", error, file=sys.stderr)
    sys.exit(2)'
