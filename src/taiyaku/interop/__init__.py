"""Conversion of models to and from the formats of other toolkits."""
