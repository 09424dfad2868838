"""The published ACP agent that tests run: gptme, with the settings that docs/guides/acp.md shows."""

import yaml

from tests.support.docs import DOCS, blocks

SETTINGS = yaml.safe_load(blocks(DOCS / "guides/acp.md", "yaml")[0])
INSTALL = SETTINGS["acp"]["install"]
