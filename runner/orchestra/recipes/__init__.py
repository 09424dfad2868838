"""Finds a recipe that proves itself: an environment in which the tests run, and notice broken code.

`choose` is the outline. It takes the recipe that was `kept`, or gives each detected one a `trial`, or asks the
set-up `agent`. `breakage` is the last step of the proof, and `save` writes a recipe as settings.
"""
