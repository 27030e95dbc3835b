"""The checks that an attempt must pass, one module each."""
