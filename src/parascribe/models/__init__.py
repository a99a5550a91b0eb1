"""The networks: tensors in, tensors out, and no files."""
