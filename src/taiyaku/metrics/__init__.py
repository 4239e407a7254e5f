"""Translation metrics, significance tests and the evaluation of error detectors."""
