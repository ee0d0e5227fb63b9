import json
import signal
from typing import NamedTuple

import pytest

from equiclass.cli import main

# A shell's background job ignores SIGINT, so the tests that send it would block indefinitely.
signal.signal(signal.SIGINT, signal.default_int_handler)


class CliResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """A function that runs the CLI in this process: `cli("class", "A -> B")`."""

    def run_cli(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(list(map(str, arguments)))
        return CliResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_cli


@pytest.fixture(scope="module")
def browser():
    """Chromium. Playwright occupies the thread's event loop, so it is not kept for the session."""
    from chromium import launch_chromium

    with launch_chromium() as instance:
        yield instance
