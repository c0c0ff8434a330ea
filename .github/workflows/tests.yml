name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04 # it has conda and Chromium
    timeout-minutes: 90
    strategy:
      matrix:
        conda: [conda, none] # both routes of `make env`
    steps:
      - uses: actions/checkout@v4
      - if: matrix.conda == 'none'
        run: sudo apt-get update && sudo apt-get install --yes llvm
      - run: .ci/run
        env:
          CONDA: ${{ matrix.conda }}
