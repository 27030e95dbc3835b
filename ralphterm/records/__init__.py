"""The journal, what is rendered from it, and the store that outlives a run."""
