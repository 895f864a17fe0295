name: Pipeline

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: make lint
      - run: make test
      - run: make evaluate

  release:
    needs: check
    # A concurrency group keeps one pending job, so a pull request in it could cancel a release.
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    # One run at a time writes to a registry, and none is cancelled half-way.
    concurrency:
      group: model-registry
      cancel-in-progress: false
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Train
        run: |
          make train
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
      - name: Evaluate
        id: gate
        uses: ./
        with:
          install: "false"
      - name: Promote
        env:
          VERSION: ${{ steps.gate.outputs.version }}
        run: mlgate promote --version "$VERSION"
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: reports
          path: reports/
