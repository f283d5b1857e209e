"""What differs by job: samples, inputs, loss and metric."""
