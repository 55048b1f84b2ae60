"""Compiles a case at its real sizes, and launches nothing. It needs no GPU."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import torch

import tileir as ti
from field.harness import CASES, Contest
from field.tensors import backed
from tileir.launch_plan import LaunchPlan
from tileir.runtime.jit import CompiledKernel


@dataclass(frozen=True)
class Launch:
    name: str
    grid: int | tuple[int, ...]
    compiled: CompiledKernel

    @property
    def plan(self) -> LaunchPlan:
        return self.compiled._inspected().binary("cuda").plan


def form_labels(name: str) -> list[str]:
    return list(_without_data(name).ours)


def compile_form(name: str, form: int | str = 0, target: str = "sm_90a") -> list[Launch]:
    """What one form of a case would launch, in order. `form` is its label or its index."""
    launches = []

    def compile_instead(kernel: ti.Kernel, grid: int | tuple[int, ...]) -> Callable[..., None]:
        def launch(*args: Any, **constants: Any) -> None:
            arguments = [backed(arg) if isinstance(arg, torch.Tensor) else arg for arg in args]
            compiled = kernel.compile(*arguments, target=target, **constants)
            launches.append(Launch(kernel._program.name, grid, compiled))

        return launch

    run = _without_data(name).ours[form_labels(name)[form] if isinstance(form, int) else form]
    with mock.patch.object(ti.Kernel, "__getitem__", compile_instead):
        run()
    return launches


@functools.cache
def _without_data(name: str) -> Contest:
    torch.manual_seed(0)
    return CASES[name]("meta", False)
