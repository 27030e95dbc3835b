"""Plans: text in, values out."""
