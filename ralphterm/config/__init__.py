"""The settings, and the four places that they come from."""
