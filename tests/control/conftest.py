import pytest


@pytest.fixture
def s(home):
    """A session that must come through unharmed."""
    s = home.session()
    s.user("the quokka stays")
    s.claude("It does.")
    return s
