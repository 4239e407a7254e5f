"""Tables, charts and HTML pages for scores, experiments and checked translations."""
