"""The storage and the kernels that `Grid` and its models share."""
