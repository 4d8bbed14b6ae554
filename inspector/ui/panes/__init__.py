"""The timeline, and the tabs that show its selected request."""
