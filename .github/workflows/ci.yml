name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    strategy:
      matrix:
        node: [20, 24]
    runs-on: ubuntu-24.04
    container:
      image: node:${{ matrix.node }}-bookworm
      # bubblewrap needs namespaces, and the tests need orphans to be reaped.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*' && bash .ci/run

  # These lack nginx, Redis or bubblewrap, so they run the tests that need only Node.js.
  other:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - run: npm ci --engine-strict
      - run: npm test -- test/serve/main-job test/pairs/matrix
