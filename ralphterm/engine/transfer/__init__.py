"""Carries runs to another clone in one file."""
