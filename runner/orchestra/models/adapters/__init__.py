"""The adapters, which speak each API that models are served through. Several providers may share one."""
