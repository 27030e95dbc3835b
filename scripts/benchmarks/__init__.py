"""The benchmark that scripts/bench runs. To add a row, see rows/__init__.py."""
