"""Trains a model: data preparation, the training loop, checkpoints and model selection."""
