# The test image with each engine's program, built by Orchestra's own code so that the tests find it.
# It needs docker-base.sh and .venv.
"${PYTHON:-.venv/bin/python}" - <<'PYTHON'
from concurrent.futures import ThreadPoolExecutor

from orchestra.core.engines import CLAUDE_CODE, CODEX
from orchestra.core.environment import Environment
from orchestra.core.home import orchestra_home
from orchestra.environment.engines.installed import find_installed
from orchestra.environment.engines.layer import with_program
from orchestra.environment.image import prepare_image

base = prepare_image(Environment(image="orchestra-test-base:bookworm"), None, print)


def build(engine):
    return with_program(find_installed(engine), base, {}, orchestra_home(), print)


with ThreadPoolExecutor() as pool:
    list(pool.map(build, [CLAUDE_CODE, CODEX]))
PYTHON
