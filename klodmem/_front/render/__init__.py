"""Results as text within a budget, and as JSON."""
