"""Writes the notices that tell an agent which of its files are not in the change."""

from collections.abc import Collection, Mapping

from orchestra.core.text import one_line

CAUSES = {
    "ignored": "Git ignores {}. Use another path or change .gitignore; delete what is not needed.",
    "submodule": "Edits inside a submodule cannot be kept: {}. Undo them, and say what has to change there.",
    "filter": "A Git filter in .gitattributes, such as git-crypt, has to transform {}, and the sandbox has no "
    "such filter. Undo that, and say what the user has to write.",
    "stash": "`git stash` holds other versions of {}. Apply the stash or drop it.",
    "branch": "Another branch in the sandbox holds other versions of {}. Merge that branch or delete it.",
}
_NAMES_SHOWN = 10


def describe(files: Mapping[str, str], lost: Collection[str] = ()) -> str:
    """Return the notice for files that were left out. `lost` are those whose sandbox has gone."""
    sentences = ["Left out of the change."]
    for cause, sentence in CAUSES.items():
        if paths := [path for path in files if files[path] == cause]:
            sentences.append(sentence.format(_listed(paths)))
    if lost:
        sentences.append(
            f"The sandbox that held {_listed(lost)} has gone. Write that work again where it can be kept."
        )
    return " ".join(sentences)


def describe_output(paths: Collection[str]) -> str:
    """Return the notice for ignored files that the agent's commands made or changed."""
    return (
        f"Commands made or changed {_listed(paths)}. Git ignores these, or setup or a check made them first, "
        "so they are not in the change. A file tool's writes are kept, unless Git ignores the file."
    )


def _listed(paths: Collection[str]) -> str:
    shown = [one_line(path, 200) for path in sorted(paths)[:_NAMES_SHOWN]]
    return ", ".join(shown) + (f" and {len(paths) - len(shown):,} more" if len(paths) > len(shown) else "")
