"""The table of languages. To add one, write a module with a `LANGUAGE` and list it here."""

from orchestra.environment.languages import go, node, python, rust

# In a project of several languages the earliest gives the image, since its system packages are the least usable.
LANGUAGES = [
    rust.LANGUAGE,
    go.LANGUAGE,
    node.LANGUAGE,
    python.LANGUAGE,
]
