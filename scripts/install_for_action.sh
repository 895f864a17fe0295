#!/usr/bin/env bash
# Install mlgate for the GitHub Action, and put its command on the PATH of the later steps.
#
# It joins the job's Python if that is the supported one. Otherwise it gets an environment of its
# own, and the job's Python is left as it is. $PACKAGES holds further requirements.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
read -rd '' -a packages <<<"${PACKAGES:-}" || true

job_version=$(python -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null || true)
if [[ $job_version == "$(<"$checkout/.python-version")" ]]; then
  exec python "$checkout/scripts/install.py" --quiet "$checkout" "${packages[@]}"
fi

tool_directory=$RUNNER_TEMP/mlgate
PYTHON= sh "$checkout/scripts/create_environment.sh" "$tool_directory/environment"
install=("$tool_directory/environment/bin/python" "$checkout/scripts/install.py" --quiet)
install+=("$checkout" "${packages[@]}")
# An MLflow database opens only under the MLflow that made it, which is usually the job's. If that
# version does not run on this Python, the latest one can still reach a server.
job_mlflow=$(python -c 'import importlib.metadata as m; print(m.version("mlflow"))' 2>/dev/null || true)
if [[ -z $job_mlflow ]] || ! "${install[@]}" "mlflow==$job_mlflow" 2>/dev/null; then
  "${install[@]}"
fi
mkdir -p "$tool_directory/bin"
ln -sf "$tool_directory/environment/bin/mlgate" "$tool_directory/bin/mlgate"
echo "$tool_directory/bin" >>"$GITHUB_PATH"
