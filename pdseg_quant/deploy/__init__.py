"""From a frozen Graph to files on four runtimes: writing, verifying, predicting."""
