"""Fits the shortlist size, the reranking weights and the error detector on the dev set."""
