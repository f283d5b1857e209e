"""Where quantizers go: pure passes on a Graph, for a Target."""
