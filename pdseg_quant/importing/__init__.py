"""Float Graphs from model files, Layers and users' Programs, each checked against its source."""
