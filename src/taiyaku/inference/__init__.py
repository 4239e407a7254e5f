"""Token ids in and out: the backend protocol, beam search and the torch backend."""
