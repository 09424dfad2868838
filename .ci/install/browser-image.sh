# The image with Chromium, built by Orchestra's own code so that the tests find it. It needs docker-base.sh and .venv.
ORCHESTRA_BASE_IMAGE=orchestra-test-base:bookworm .venv/bin/python - <<'PYTHON'
from orchestra.core.environment import Environment
from orchestra.environment.browser_image import prepare_browser_image

prepare_browser_image(Environment(), None, lambda line: None)
PYTHON
