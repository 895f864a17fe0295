"""Probes call a model or Feast again after scoring, and return data for the checks to evaluate."""
