"""Replies as data: hits, pages, sessions and fixes. `engine.Engine` is the API under every front end."""
