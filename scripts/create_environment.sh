#!/bin/sh
# Create a virtual environment on the Python of .python-version, whichever `python3` is.
#
#     sh scripts/create_environment.sh DIRECTORY
#
# $PYTHON names an interpreter to use. Otherwise an installed one is found, or uv provides one.
set -eu
environment_directory=$1
version=$(cat "$(dirname "$0")/../.python-version")

# Print the executable behind $1, which may be a pyenv shim, if it is CPython $version with a GIL.
resolve_python() {
  "$1" -c '
import sys, sysconfig
if "%d.%d" % sys.version_info[:2] != sys.argv[1] or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit(1)
print(sys.executable)' "$version" 2>/dev/null
}

find_installed_python() {
  for candidate in "python$version" python3 python \
    "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version"*/bin/python \
    "${RUNNER_TOOL_CACHE:-/opt/hostedtoolcache}/Python/$version".*/*/bin/python; do
    resolve_python "$candidate" && return
  done
  return 1
}

# The working directory is changed, since .python-version makes pyenv's shims fail in a clone.
provide_python_with_uv() (
  temporary_directory=$(mktemp -d)
  trap 'rm -rf "$temporary_directory"' EXIT
  cd "$temporary_directory"
  if ! uv --version >/dev/null 2>&1; then
    python3 -m pip install --quiet --retries 1 --only-binary :all: --target . uv >/dev/null 2>&1 ||
      return 1
    PATH=$temporary_directory/bin:$PATH
  fi
  uv python find --system "$version" 2>/dev/null && return
  [ "${UV_PYTHON_DOWNLOADS:-}" != never ] || return 1
  echo "Asking uv for Python $version." >&2
  UV_HTTP_RETRIES=1 uv python install --quiet --no-bin "$version" >&2 &&
    uv python find --system "$version"
)

exit_with_error() {
  echo "Error: $*" >&2
  exit 2
}

resolve_python "$environment_directory/bin/python" >/dev/null && exit
if [ -e "$environment_directory/pyvenv.cfg" ] && [ "$environment_directory" != .venv ]; then
  exit_with_error "$environment_directory is not a Python $version environment, and is left as it" \
    "is. Name another directory with VENV."
fi

if [ -n "${PYTHON:-}" ]; then
  python=$(resolve_python "$PYTHON") ||
    exit_with_error "PYTHON is $PYTHON, which is not Python $version. Unset it, or name one that is."
else
  python=$(find_installed_python || provide_python_with_uv) ||
    exit_with_error "mlgate needs Python $version, because Feast does not run on a later one." \
      "None is installed, and uv could not provide one. Install it, for example with" \
      "\`uv python install $version\` or \`pyenv install $version\`, and run this again."
fi

[ ! -e "$environment_directory/pyvenv.cfg" ] || rm -rf "$environment_directory"
if ! "$python" -m venv "$environment_directory"; then
  rm -f "$environment_directory"/bin/python*  # Or the next run would take it for complete.
  exit_with_error "$python cannot create a virtual environment. On Debian or Ubuntu, install" \
    "python$version-venv."
fi
