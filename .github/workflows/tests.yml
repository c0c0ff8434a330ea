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
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
