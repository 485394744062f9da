"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

from __future__ import annotations

import atexit
import gc
import os
import sys

import click

from datacheck._version import __version__
from datacheck.cli import declarations, infer, kernels, process, results, validate
from datacheck.credentials import without_credentials
from datacheck.errors import DatacheckError, RetryableError

_COMMANDS = (
    *(validate.validate, results.show, results.compare, declarations.lint, declarations.import_),
    *(infer.infer, validate.demo, kernels.compile_kernels),
)


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # Click would sort them, and put the main one last


@click.group(
    cls=_InOrder, commands=_COMMANDS, context_settings={"show_default": True, "max_content_width": 110}
)
@click.version_option(__version__, message="datacheck %(version)s", help="Print the version.")
def app() -> None:
    """Check ids, sequence lengths and offsets against their vocabularies before training.

    Exit status: 0 passed or tolerated, 1 failed, 2 could not run, 3 could not finish (trying again may help).
    """


def _shorten_start_and_exit() -> None:
    """The process is our own here, unlike under a Python call."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy would start a thread for each core
    atexit.register(gc.freeze)  # Python would look through every object


def main() -> None:
    _shorten_start_and_exit()
    process.open_closed_streams()
    process.stop_on_signals()
    try:
        with process.as_a_command():
            sys.exit(app(prog_name="datacheck", standalone_mode=False) or 0)
    except click.ClickException as refusal:
        refusal.show()
        process.print_error_as_json(without_credentials(refusal.format_message()), DatacheckError.exit_status)
        sys.exit(DatacheckError.exit_status)
    except DatacheckError as error:
        process.fail(error, error.exit_status)
    except MemoryError:
        process.fail("Out of memory. Try fewer threads.", RetryableError.exit_status)
    except Exception:
        # Python's own status would be 1, which says that the data is at fault.
        sys.excepthook(*sys.exc_info())
        process.fail("This is a fault in datacheck, and no verdict on the data.", DatacheckError.exit_status)
