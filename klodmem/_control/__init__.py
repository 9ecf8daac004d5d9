"""What the user controls and checks: forgetting, ignoring, saving, guarding, and the state of things."""
