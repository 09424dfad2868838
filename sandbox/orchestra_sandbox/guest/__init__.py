"""The program inside a sandbox. It uses only the standard library, and runs on Python 3.8."""
