"""From files to messages: reading, redacting, applying the rules, and writing to the archive."""
