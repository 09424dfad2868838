"""The tools that agents call, one module per family."""
