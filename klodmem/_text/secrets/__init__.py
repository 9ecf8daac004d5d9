"""Finding the secrets in a text. `klodmem._text.redact` is the entry point.

- `labelled`: a value that a name or a place announces, as in `DB_PASSWORD=…` or `mysql -p…`
- `unlabelled`: a value that looks random or like a password, judged by the words around it
- `context`: what the command before an output, or the question before an answer, gives away
- `looks`: what a value looks like by itself
- `scan`: the tools that these share
"""
