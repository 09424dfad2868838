"""The life of a run: it ties the folders below together."""
