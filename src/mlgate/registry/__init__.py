"""The MLflow model registry: finding versions, recording verdicts, promotion and rollback."""
