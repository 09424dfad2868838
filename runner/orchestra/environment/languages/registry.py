"""The table of languages. To add one, write a module with a `LANGUAGE` and list it here."""

from orchestra.environment.languages import (
    bun,
    cmake,
    deno,
    dotnet,
    elixir,
    go,
    gradle,
    maven,
    node,
    php,
    python,
    ruby,
    rust,
    swift,
)

# In a project of several languages the earliest gives the image, since its system packages are the least usable.
# Its checks also come first, so JavaScript, which many projects have a little of, stands late.
LANGUAGES = [
    swift.LANGUAGE,
    dotnet.LANGUAGE,
    elixir.LANGUAGE,
    rust.LANGUAGE,
    go.LANGUAGE,
    maven.LANGUAGE,
    gradle.LANGUAGE,
    ruby.LANGUAGE,
    php.LANGUAGE,
    deno.LANGUAGE,
    bun.LANGUAGE,
    node.LANGUAGE,
    python.LANGUAGE,
    cmake.LANGUAGE,
]
