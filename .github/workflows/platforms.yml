name: platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  native:
    name: ${{ matrix.os }}, Python ${{ matrix.python }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        python: ["3.11", "3.14t", "3.15"]
        include:
          - os: macos-15-intel # the last llvmlite for it has no wheels beyond 3.13
            python: "3.13"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install, from wheels alone
        run: python -m pip install --only-binary ":all:" --editable . hypothesis pytest
      - name: The smoke set, the native backend and the core of the corpus
        run: >-
          python -m pytest --quiet
          tests/test_platform.py tests/source/test_recent_spellings.py tests/cache
          tests/compiler/backends/llvm tests/test_corpus.py
          tests/compiler/infer/test_complex.py tests/compiler/infer/test_linalg.py
          -k "not test_case or (core_ and auto)"
