import pytest

from orchestra.proof.commands import short_name

VARIABLES = """NAME='"A test"' EMAIL="a b"@example.com LANG=C.UTF-8 MODE=fast"""


@pytest.mark.parametrize(
    ("command", "name"),
    [("MODE=fast pytest", "MODE=fast pytest"), (f"{VARIABLES} pytest -k a=b tests", "… pytest -k a=b tests")],
)
def test_a_long_command_is_named_without_its_variables(command, name):
    assert short_name(command) == name
