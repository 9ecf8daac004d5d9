"""Replies as data: hits, pages, sessions and fixes. `Engine` is the API under every front end."""
