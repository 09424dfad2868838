"""One module for each language: how its projects are recognised, set up and checked."""
