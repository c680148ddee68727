"""One try of a RayJob. KubeRay retries only a job that fails, so an interrupted run has to fail."""

import sys

from qfleet import cli
from qfleet.storage.run_dir import RunDir

if __name__ == "__main__":
    cli.main()
    result = RunDir(sys.argv[-1].removeprefix("--run-dir=")).result()
    sys.exit(0 if result and result.is_complete else "The run was interrupted before its end.")
