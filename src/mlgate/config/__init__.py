"""The configuration schema, including the policy, and its loading from YAML."""

DEFAULT_CONFIG_PATH = "configs/project.yaml"
