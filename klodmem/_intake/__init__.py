"""The one way in for every record: reading, redacting, applying the rules and cutting into passages."""
