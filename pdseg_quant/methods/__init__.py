"""The methods that work on a Graph with data: calibration, equalization, fitting, sensitivity, pruning."""
