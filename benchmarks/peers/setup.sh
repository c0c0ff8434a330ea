#!/bin/sh
# Make the peers' own environment in the folder $1.
set -eu
python3 -m venv "$1"
"$1/bin/pip" install --upgrade pip
"$1/bin/pip" install 'torch==2.13.0' 'smt==2.15.0' 'autoemulate==2.0.0'
# The later release adds a dependency that does not build, and that its emulators do not use.
"$1/bin/pip" install --no-deps 'autoemulate==2.1.2'
