"""The plan reader and the plan browser. Only `canvas`, `app` and `browser` know Textual."""
