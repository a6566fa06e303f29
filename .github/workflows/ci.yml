name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    # Ubuntu ships chromium only as a snap, and restricts the namespaces that bwrap needs.
    container:
      image: python:3.11-bookworm
      options: --privileged --shm-size=4g
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
