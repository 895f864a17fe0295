"""The entry script of a worker whose interpreter does not have mlgate installed.

It imports the package that contains this file, and calls `startup.main`.
"""

import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    package_directory = Path(__file__).resolve().parents[1]
    # Only this package is imported from mlgate's site-packages. The other packages there would
    # shadow those of the model's environment.
    script_directory = package_directory / "workers"
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != script_directory]
    spec = importlib.util.spec_from_file_location("mlgate", package_directory / "__init__.py")
    assert spec
    assert spec.loader
    sys.modules["mlgate"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["mlgate"])
    importlib.import_module("mlgate.workers.startup").main([sys.executable, __file__])
