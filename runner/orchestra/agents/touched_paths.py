"""Guesses the files and folders that a tool call touches."""

import posixpath
import re

from orchestra.core.diffs import patched_paths
from orchestra.core.messages import ToolCall
from orchestra.core.scripted_calls import scripted_calls
from orchestra.tools.other_names import with_our_names

_MAX_COMMAND = 2000
_WORD = re.compile(r"[\w./@+-]+")
_LIKE_A_PATH = re.compile(r"/|\.[A-Za-z]|^[A-Z]\w*file$")
_QUOTED_WITH_SPACE = re.compile(r"""(["'])([\w./-]+(?: [\w./-]+){1,5}\.\w+)\1""")
_CHANGE_OF_FOLDER = re.compile(r"""(?<![\w./-])cd\s+["']?([\w./@+-]+)""")


def touched_paths(call: ToolCall) -> list[str]:
    """Return a call's `path`, the files that it patches, and the words of its `command` that look like paths.

    After a `cd`, a word counts both in that folder and at the root, since a subshell may have ended.
    """
    if inner := scripted_calls(call.name, call.arguments):
        return list(dict.fromkeys(path for each in inner for path in touched_paths(ToolCall("", *each))))
    arguments = with_our_names(call.arguments, ("path", "command", "input"))
    command = str(arguments.get("command", ""))
    paths, folder = patched_paths(f"{command}\n{arguments.get('input', '')}"), ""
    parts = _CHANGE_OF_FOLDER.split(command[:_MAX_COMMAND])
    for index, part in enumerate(parts):
        if index % 2:
            folder = posixpath.join(folder, part)
            paths.append(folder)
            continue
        words = [word for word in _WORD.findall(part) if _LIKE_A_PATH.search(word)]
        for word in (*words, *(name for _, name in _QUOTED_WITH_SPACE.findall(part))):
            paths += [posixpath.join(folder, word), word]
    if "path" in arguments:
        paths.append(str(arguments["path"]))
    return list(dict.fromkeys(paths))
