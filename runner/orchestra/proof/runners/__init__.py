"""The test runners that Orchestra knows: one file for each, and a line in `table.py`.

`runner.py` describes the record. Reports and logs come from the sandbox, so no reader may trust its input.
"""
