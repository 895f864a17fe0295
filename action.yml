name: mlgate
description: Judge the latest MLflow model version on a Feast holdout, or monitor the champion.
inputs:
  command:
    description: evaluate, or monitor.
    default: evaluate
  rollback:
    description: Whether monitor may return the champion alias to a better previous champion.
    default: "false"
  config:
    description: The configuration file.
    default: configs/project.yaml
  version:
    description: The number or the alias of the version to evaluate. Empty means the latest.
    default: ""
  output:
    description: The directory for reports.
    default: reports
  install:
    description: Whether to install mlgate. Unless the job's Python is 3.14, it gets its own environment.
    default: "true"
  packages:
    description: Further requirements to install beside mlgate, such as feast[postgres].
    default: ""
outputs:
  verdict:
    description: passed or failed; healthy, pending or degraded; or error.
    value: ${{ steps.run.outputs.verdict }}
  version:
    description: The version that was judged.
    value: ${{ steps.run.outputs.version }}
  rolled_back:
    description: true if monitor moved the champion alias.
    value: ${{ steps.run.outputs.rolled_back }}
runs:
  using: composite
  steps:
    - if: inputs.install == 'true'
      shell: bash
      env:
        PACKAGES: ${{ inputs.packages }}
      run: bash "$GITHUB_ACTION_PATH/scripts/install_for_action.sh"
    - id: run
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        ROLLBACK: ${{ inputs.rollback }}
        CONFIG: ${{ inputs.config }}
        VERSION: ${{ inputs.version }}
        OUTPUT: ${{ inputs.output }}
        PYTHONDONTWRITEBYTECODE: ""  # Or each of the gate's processes compiles what it imports.
      run: |
        options=(--config "$CONFIG" --output "$OUTPUT")
        if [[ -n $VERSION ]]; then options+=(--version "$VERSION"); fi
        if [[ $ROLLBACK == true ]]; then options+=(--rollback); fi
        mlgate "$COMMAND" "${options[@]}"
