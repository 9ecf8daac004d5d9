"""From a query to ranked passages: terms, candidates, scores and excerpts."""
