"""Install wheels into this Python with uv, from the index that pip is configured to use.

    python scripts/install.py ARGUMENTS_OF_UV_PIP_INSTALL

It needs only pip, so that make and the GitHub Action can start from an empty environment.
"""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "src"))

from mlgate.models.environments.pip_settings import get_uv_index_variables  # noqa: E402

# Nothing is compiled. The two exceptions are pure Python, and pyspark publishes no wheel.
WHEELS_ONLY = ["--only-binary=:all:", "--no-binary=mlgate", "--no-binary=pyspark"]


def install_uv() -> None:
    """Install the pinned uv with pip, and exit with pip's output if that fails."""
    constraint = f"--constraint={CHECKOUT / 'constraints.txt'}"
    command = [sys.executable, "-m", "pip", "install", "--only-binary=:all:", constraint, "uv"]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)


if __name__ == "__main__":
    if not importlib.util.find_spec("uv"):
        install_uv()
    command = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
    variables = get_uv_index_variables() | os.environ
    sys.exit(subprocess.call([*command, *WHEELS_ONLY, *sys.argv[1:]], env=variables))
