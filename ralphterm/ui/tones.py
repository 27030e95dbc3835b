"""The style of each tone that a line can have."""

STYLES = {
    "plain": "",
    "heading": "bold",
    "good": "green",
    "bad": "bold red",
    "removed": "red",
    "warning": "yellow",
    "quote": "dim",
}
