"""The one door for agent calls, an adapter per CLI, markers and prompts."""
