"""Runs a Markdown plan through coding agents."""

__version__ = "0.1.0"
