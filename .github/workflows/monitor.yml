name: Monitor

on:
  schedule:
    - cron: "17 6 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  monitor:
    # A runner starts with no registry, so this needs the address of one that persists.
    if: vars.MLFLOW_TRACKING_URI != ''
    runs-on: ubuntu-latest
    # This is not the release's group, in which a look could cancel a release that is waiting.
    concurrency:
      group: model-monitor
      cancel-in-progress: false
    env:
      MLFLOW_TRACKING_URI: ${{ vars.MLFLOW_TRACKING_URI }}
      MLFLOW_TRACKING_TOKEN: ${{ secrets.MLFLOW_TRACKING_TOKEN }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - name: Monitor
        id: look
        uses: ./
        with:
          command: monitor
          rollback: "true"
      - name: Draw the history
        if: ${{ !cancelled() }}
        run: mkdir -p reports && mlgate status --format html > reports/history.html
      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: monitoring
          path: reports/
