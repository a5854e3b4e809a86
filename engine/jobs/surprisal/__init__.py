"""`surprisal`: a table of texts, scored word by word."""
