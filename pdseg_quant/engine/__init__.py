"""The Executor loop, its hooks, evaluation and checkpoints."""
