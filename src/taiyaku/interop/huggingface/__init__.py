"""Imports Marian, M2M100, NLLB and T5 checkpoints in the Hugging Face layout. No code from a checkpoint is run."""
