"""The attempt pipeline and what feeds it. It appends events and never prints."""
