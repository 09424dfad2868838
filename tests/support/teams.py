"""Loading a team from files held in memory."""

import textwrap

import pytest

from orchestra.config.load import load_team
from orchestra.core.errors import UsageError
from orchestra.core.home import orchestra_home

CONFIG = ".orchestra/config.yaml"


class Files(dict):
    def paths(self):
        return list(self)

    def read(self, path):
        content = self.get(path)
        return textwrap.dedent(content).encode() if isinstance(content, str) else content


def load(files, *, user=None, flags=None, config=None, **options):
    """`files` may be just the text of the repository's config; `user` is the text of the user's own."""
    if user is not None:
        orchestra_home().config_file.write_text(textwrap.dedent(user))
    files = Files({CONFIG: files} if isinstance(files, str) else files)
    return load_team(files, flags=flags or {}, config=config, home=orchestra_home(), **options)


def problems(files, **options):
    with pytest.raises(UsageError) as caught:
        load(files, **options)
    return [str(problem) for problem in caught.value.problems]
