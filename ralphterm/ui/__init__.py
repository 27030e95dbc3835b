"""What a person sees. It reads events and is never imported by the engine."""
