"""From a request to an approved plan, and what holds a run until then."""
