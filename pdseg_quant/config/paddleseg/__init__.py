"""PaddleSeg 2.x configs: reading them, and translating them into our keys."""
