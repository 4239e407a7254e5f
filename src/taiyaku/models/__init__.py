"""Encoders, decoders, discriminators and the lexicon."""
