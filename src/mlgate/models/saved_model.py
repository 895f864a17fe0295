"""The metadata of a saved MLflow model, read without running any of its code."""

import json
import mmap
import platform
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from mlgate.core.errors import wrap_errors
from mlgate.core.interpreters import get_minor_version
from mlgate.models.requirements import RequirementsFile, read_requirements

# For each flavour, its library and the key under which it records that library's version.
_FLAVOUR_LIBRARIES = {
    "sklearn": ("scikit-learn", "sklearn_version"),
    "lightgbm": ("lightgbm", "lgb_version"),
    "xgboost": ("xgboost", "xgb_version"),
    "catboost": ("catboost", "catboost_version"),
    "prophet": ("prophet", "prophet_version"),
    "statsmodels": ("statsmodels", "statsmodels_version"),
    "pmdarima": ("pmdarima", "pmdarima_version"),
    "pytorch": ("torch", "pytorch_version"),
    "keras": ("keras", "keras_version"),
}
_MODEL_LIBRARIES = {
    *(library for library, _ in _FLAVOUR_LIBRARIES.values()),
    "tensorflow",
    "mlforecast",
    "statsforecast",
    "neuralforecast",
    "darts",
    "sktime",
}
_FLAVOURS_THAT_RECORD_INPUTS = {
    "sklearn",
    "lightgbm",
    "xgboost",
    "catboost",
    "prophet",
    "statsmodels",
}
_MAX_EXAMPLE_ROWS = 100
# How cloudpickle and dill name a code object's constructor, in pickle protocols 4 or 5, and 2 or 3.
_PICKLED_CODE_MARKERS = (
    b"\x8c\x08CodeType",
    b"\x8c\x0c_create_code",
    b"X\x08\x00\x00\x00CodeType",
    b"dill._dill\n_create_code\n",
)


@dataclass(frozen=True)
class SignatureInput:
    """One input of an MLflow signature."""

    name: str | None
    type: str
    """One of MLflow's column types, or `tensor`."""
    is_required: bool
    examples: tuple[str, ...] = ()
    """Its first values in the model's input example, if it is text."""


@dataclass(frozen=True)
class SavedModel:
    """The metadata of the model in the directory `path`."""

    path: Path
    flavours: frozenset[str]
    signature: tuple[SignatureInput, ...]
    requirements: Mapping[str, str]
    """The version of each package that the model was saved with."""
    model_libraries: frozenset[str]
    """The `requirements` that implement the model, whose versions determine its behaviour."""
    requirements_file: RequirementsFile
    python_version: str
    """The version of Python that saved the model or, if that is not recorded, mlgate's."""
    has_custom_code: bool
    """Whether it bundles Python source or a custom loader, beyond a library's estimator."""
    mlflow_version: str | None

    @property
    def python_minor_version(self) -> str:
        return get_minor_version(self.python_version)

    @cached_property
    def has_bytecode(self) -> bool:
        """Whether any file has pickled functions, which only `python_minor_version` can run."""
        return any(map(_contains_pickled_code, self.path.rglob("*")))

    @property
    def input_names(self) -> list[str] | None:
        """The signature's input names, or None if it has none or is a single tensor.

        That of a statsmodels result may list its intercept, or `start` and `end`, so the model
        object is asked instead.
        """
        if "statsmodels" in self.flavours:
            return None
        names = [entry.name for entry in self.signature if entry.name]
        return names if names and not self.single_tensor_name else None

    @property
    def optional_input_names(self) -> list[str]:
        return [entry.name for entry in self.signature if entry.name and not entry.is_required]

    @property
    def single_tensor_name(self) -> str | None:
        """The name of the signature's input if that is a single named tensor, or else None."""
        is_single_tensor = [entry.type for entry in self.signature] == ["tensor"]
        return self.signature[0].name if is_single_tensor else None

    @property
    def may_record_inputs(self) -> bool:
        """Whether its library keeps the training columns' names in the model object."""
        return bool(self.flavours & _FLAVOURS_THAT_RECORD_INPUTS)


def read_saved_model(directory: Path) -> SavedModel:
    """Parse the `MLmodel` and requirements files in `directory`."""
    with wrap_errors(
        "The version's MLmodel file cannot be read", "Register a model that MLflow logged."
    ):
        metadata = yaml.safe_load((directory / "MLmodel").read_bytes())
        flavours = metadata["flavors"]
        pyfunc = flavours.get("python_function", {})
        python_version = str(pyfunc.get("python_version") or platform.python_version())
        requirements_file = read_requirements(directory, python_version)
        pins = {name.removesuffix("-cpu"): pin for name, pin in requirements_file.pins.items()}
        flavour_versions = {
            library: str(flavours[flavour][version_key])
            for flavour, (library, version_key) in _FLAVOUR_LIBRARIES.items()
            if flavours.get(flavour, {}).get(version_key)
        }
        loader = pyfunc.get("loader_module", "")
        is_library_flavour = loader.startswith("mlflow.") and not loader.startswith("mlflow.pyfunc")
        # A Prophet model's signature usually describes its history, which includes the target. The
        # model object records its real inputs.
        signature = () if "prophet" in flavours else _parse_signature(metadata, directory)
        if "statsmodels" in flavours:  # Unnamed columns would include the intercept.
            signature = tuple(entry for entry in signature if entry.name)
        return SavedModel(
            path=directory,
            flavours=frozenset(flavours),
            signature=signature,
            requirements=pins | flavour_versions,
            model_libraries=frozenset(flavour_versions or pins.keys() & _MODEL_LIBRARIES),
            requirements_file=requirements_file,
            python_version=python_version,
            has_custom_code=bool(pyfunc.get("code")) or not is_library_flavour,
            mlflow_version=metadata.get("mlflow_version"),
        )


def _parse_signature(metadata: Mapping[str, Any], directory: Path) -> tuple[SignatureInput, ...]:
    entries = json.loads((metadata.get("signature") or {}).get("inputs") or "[]")
    has_text = any(entry["type"] == "string" for entry in entries)
    examples = _read_text_examples(metadata, directory) if has_text else {}
    return tuple(
        SignatureInput(
            name=None if entry.get("name") is None else str(entry["name"]),
            type=entry["type"],
            is_required=entry.get("required", not entry.get("optional")),
            examples=examples.get(entry.get("name"), ()),
        )
        for entry in entries
    )


def _read_text_examples(metadata: Mapping[str, Any], directory: Path) -> dict[str, tuple[str, ...]]:
    """Return the text in each column of the input example, or nothing if that is not a table."""
    try:
        file_name = Path(metadata["saved_input_example_info"]["artifact_path"]).name
        example = json.loads((directory / file_name).read_bytes())
        rows = example["data"][:_MAX_EXAMPLE_ROWS]
        return {
            str(name): tuple(row[index] for row in rows if isinstance(row[index], str))
            for index, name in enumerate(example["columns"])
        }
    except OSError, ValueError, LookupError, TypeError:
        return {}


def _contains_pickled_code(path: Path) -> bool:
    if not path.is_file() or not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(marker) >= 0 for marker in _PICKLED_CODE_MARKERS)
