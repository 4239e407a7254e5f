"""Text in and out: segmentation, placeholders, glossaries, tags and reranking."""
