"""The languages that can be parsed, and the kinds of syntax node that define a name in each."""

import posixpath
import sys
from dataclasses import dataclass

HAS_LIBRARY = sys.version_info < (3, 15)
"""Whether ast-grep-py is installed, as the markers in pyproject.toml have it."""


@dataclass(frozen=True)
class Grammar:
    """How to find definitions in one language. Extensions and node kinds are separated by spaces."""

    name: str
    """As ast-grep spells it."""
    extensions: str
    definitions: str
    variables: str = ""
    """Nodes that count as definitions outside any function."""


_JAVASCRIPT = "class_declaration function_declaration generator_function_declaration method_definition"
_TYPESCRIPT = (
    f"{_JAVASCRIPT} abstract_class_declaration abstract_method_signature enum_declaration function_signature"
    " interface_declaration internal_module method_signature type_alias_declaration"
)
_C = (
    "enum_specifier function_definition preproc_function_def struct_specifier type_definition union_specifier"
)
_CLASSES = "class_declaration enum_declaration interface_declaration method_declaration"

LANGUAGES = (
    Grammar("python", "py pyi", "class_definition function_definition type_alias_statement", "assignment"),
    Grammar("javascript", "js jsx mjs cjs", _JAVASCRIPT, "variable_declarator field_definition"),
    Grammar("typescript", "ts mts cts", _TYPESCRIPT, "variable_declarator public_field_definition"),
    Grammar("tsx", "tsx", _TYPESCRIPT, "variable_declarator public_field_definition"),
    Grammar(
        "go",
        "go",
        "function_declaration method_declaration method_elem type_alias type_spec",
        "const_spec var_spec",
    ),
    Grammar(
        "rust",
        "rs",
        "enum_item function_item function_signature_item impl_item macro_definition mod_item struct_item"
        " trait_item type_item union_item",
        "const_item static_item",
    ),
    Grammar(
        "java", "java", f"{_CLASSES} annotation_type_declaration constructor_declaration record_declaration"
    ),
    Grammar("c", "c", _C, "declaration"),
    # A header may be either language, and C++'s grammar reads nearly all C.
    Grammar(
        "cpp",
        "h cc cpp cxx hh hpp hxx",
        f"{_C} alias_declaration class_specifier namespace_definition",
        "declaration field_declaration",
    ),
    Grammar(
        "csharp",
        "cs",
        f"{_CLASSES} constructor_declaration delegate_declaration namespace_declaration property_declaration"
        " record_declaration struct_declaration",
    ),
    Grammar("ruby", "rb rake", "class method module singleton_method"),
    Grammar("php", "php", f"{_CLASSES} function_definition trait_declaration"),
    Grammar("kotlin", "kt kts", "class_declaration function_declaration object_declaration type_alias"),
    Grammar(
        "swift",
        "swift",
        "class_declaration function_declaration init_declaration protocol_declaration"
        " protocol_function_declaration typealias_declaration",
    ),
    Grammar(
        "scala",
        "scala sc",
        "class_definition enum_definition function_declaration function_definition object_definition"
        " trait_definition",
    ),
    Grammar("bash", "sh bash", "function_definition"),
    Grammar("lua", "lua", "function_declaration"),
)
_BY_EXTENSION = {
    f".{extension}": language for language in LANGUAGES for extension in language.extensions.split()
}


def language_of(path: str) -> Grammar | None:
    """Return the grammar for a file's extension, if there is one."""
    return _BY_EXTENSION.get(posixpath.splitext(path)[1].lower())
