"""A network as plain data, and passes over it. Nothing here imports Paddle."""
