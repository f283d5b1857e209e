"""Feature extractors. DeepLab's return (features, skip) and state `channels` and `skip_channels`."""
