"""Where quantizers go, and the ops that simulate them in a Program."""
