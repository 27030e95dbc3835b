"""The view of a run that is redrawn in place, below the lines that stay."""
