"""The ops that simulate quantizers, and the two engines that put them into a Program."""
