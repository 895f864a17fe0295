"""The product's registry code on a real store, called in this process and without scoring."""

import uuid
from datetime import UTC, datetime

import mlgate
from mlgate.registry import promotion
from mlgate.registry.client import MlflowRegistry
from mlgate.registry.connection_settings import MlflowConnectionSettings
from mlgate.registry.refit_source import find_refit_source
from mlgate.registry.status import read_status
from mlgate.registry.verdicts import revoke_passes, write_verdict


class RegistryDriver:
    """Runs mlgate's registry operations on the model `name` in the store of `project`."""

    def __init__(self, project, name):
        self.name = name
        self.client = project.client
        settings = project.settings | {"mlflow": {"registered_model_name": name}}
        self.config = mlgate.load_config(settings)
        uri = self.client.tracking_uri
        self.registry = MlflowRegistry(MlflowConnectionSettings(uri, uri, project.root), name)

    def create_model(self):
        self.client.create_registered_model(self.name)
        return self

    def register(self, **tags):
        return int(self.client.create_model_version(self.name, "somewhere", tags=tags).version)

    def copy_from(self, other, number):
        uri = f"models:/{other.name}/{number}"
        return int(self.client.copy_model_version(uri, self.name).version)

    def set_tag(self, number, key, value):
        self.client.set_model_version_tag(self.name, str(number), key, value)

    def find_source(self, number):
        """Return the source of the refit `number`, or None if it is not a refit."""
        version = self.registry.get_version(number)
        return find_refit_source(self.registry, version) if "refit_of" in version.tags else None

    def write_verdict(self, number, passed=True, **tags):
        default_tags = {
            "evaluated_run": uuid.uuid4().hex,
            "evaluated_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "policy_digest": self.config.policy_digest,
            "data_digest": "january",
        }
        version = self.registry.get_version(number)
        source = self.find_source(number)
        with write_verdict(
            self.registry, version, "candidate", passed, default_tags | tags, source
        ) as alias_state:
            return alias_state

    def revoke_passes(self, number):
        return revoke_passes(self.registry, self.registry.get_version(number), "candidate")[0]

    def promote(self, number=None, again=False):
        return promotion.promote(self.registry, self.config, number, again).champion

    def release(self, number):
        self.write_verdict(number)
        return self.promote(number)

    def rollback(self):
        return promotion.rollback(self.registry, "champion").champion

    def read_status(self):
        return read_status(self.registry, self.config)

    @property
    def aliases(self):
        return self.registry.get_registered_model().aliases
