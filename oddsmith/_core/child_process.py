"""Call a function in another working directory, without changing that of this process."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from oddsmith._core.errors import OddsmithError

# The parent's import path goes last, and -P omits the working directory, so that a user's file
# such as signal.py cannot shadow a standard module.
_CHILD_PROGRAM = f"""
import sys
sys.path += sys.argv[2:]
from {__name__} import _execute_call
_execute_call(sys.argv[1])
"""


def call_in_child_process[T](
    function: Callable[[], T], working_directory: Path, required_types: Sequence[type] = ()
) -> T:
    """Return `function()`, evaluated in a new process, or raise its exception with its traceback.

    Args:
        function: It and its return value must be picklable.
        working_directory: The child's working directory.
        required_types: Classes to define in the child, because `function` looks them up by name.
    """
    import cloudpickle

    import_path = [Path(entry).resolve() for entry in sys.path]
    with TemporaryDirectory() as directory:
        Path(directory, "call").write_bytes(cloudpickle.dumps((function, required_types)))
        command: list[str | Path] = [
            sys.executable,
            "-P",
            "-c",
            _CHILD_PROGRAM,
            directory,
            *import_path,
        ]
        process = subprocess.run(command, cwd=working_directory, check=False)
        outcome_file = Path(directory, "outcome")
        if process.returncode or not outcome_file.exists():
            raise OddsmithError(
                f"The child process in {working_directory} exited with code {process.returncode} "
                "before it returned a result.",
                "run the command from that directory, where it needs no child process.",
            )
        outcome: T | Exception = pickle.loads(outcome_file.read_bytes())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def _execute_call(directory: str) -> None:
    import cloudpickle
    from tblib import pickling_support

    try:
        function, _required_types = pickle.loads(Path(directory, "call").read_bytes())
        outcome = function()
    except Exception as error:
        pickling_support.install(error)  # The command line reports the user's frame.
        outcome = error
    Path(directory, "outcome").write_bytes(cloudpickle.dumps(outcome))
