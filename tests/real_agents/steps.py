"""What a scripted model can answer to one request. Steps are JSON, as they go to another process."""

# Every answer reports this usage. The input includes the cached part.
INPUT_TOKENS = 100
CACHED_TOKENS = 60
OUTPUT_TOKENS = 7


def say(text):
    """End the turn with a message."""
    return {"text": text}


def use(tool, arguments):
    return {"tool": tool, "arguments": arguments}


def refuse(status, kind, message, *, headers=None, **details):
    """Answer this request, and every later one, with an HTTP error."""
    return {
        "status": status,
        "headers": headers or {},
        "error": {"type": kind, "message": message, **details},
    }
