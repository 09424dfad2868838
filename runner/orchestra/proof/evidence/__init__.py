"""Finds which changed lines the tests run, and which can be broken without a test failing.

`plan.py` decides what to run, `measure.py` runs it, and `measurement.py` turns the result into evidence.
"""
