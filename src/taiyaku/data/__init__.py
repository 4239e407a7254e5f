"""Token id sequences: storage, batching and corruption."""
