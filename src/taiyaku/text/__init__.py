"""Text processing that needs no model: normalization, languages, sentences, words and placeholders."""
