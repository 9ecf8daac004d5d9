"""What the user controls and checks: forgetting, ignoring, the archive, and the state of things."""
