"""Runs a project's checks on a change and on its base, and decides what the results prove.

Start at `verifier.py`. `verification.py` orders the runs, `run_checks.py` does one, `runners/` reads each
test's result, `compare.py` and `judge.py` give the verdict, and `evidence/` measures coverage. The "head" is
the change. A "crossing" runs one side's tests or settings on the other side's code.
"""
