name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule: [{cron: "0 3 * * *"}]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest]
        python: ["3.14", "3.15"]
        include:
          - {system: ubuntu-24.04-arm, python: "3.14"}
    steps:
      - uses: actions/checkout@v5
        # The tests of stored data run the released commit.
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run ${{ github.event_name == 'schedule' && '--long' || '' }}
        env: {PYTHON: python}

  # This runner is Arm too. It has no Docker, so it tests what a laptop does without a cluster.
  macos:
    runs-on: macos-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version-file: .python-version}
      - run: make demo
      - run: >-
          make test ARGS="tests/local/commands/test_run.py tests/local/formats tests/local/jobs
          tests/local/shuffle tests/servers/test_without_fork.py"
