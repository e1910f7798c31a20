"""The bridge to PyTorch. Its modules are imported only once tensors are in use."""
