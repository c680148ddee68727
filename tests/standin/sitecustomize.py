"""With this folder on PYTHONPATH, `torch.cuda.init()` plugs in the stand-in card."""

import contextlib
import importlib.machinery
import os
import sys

_plugged_in = contextlib.ExitStack()


def _init():
    import cuda_standin

    if fault := os.environ.get("STANDIN_FAULT"):
        raise RuntimeError(fault)
    _plugged_in.enter_context(cuda_standin.plugged_in())


class _AfterTorch:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name != "torch.cuda":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            module.init = _init

        spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(0, _AfterTorch)
