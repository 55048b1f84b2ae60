"""A child can compile, whatever another thread of its parent was doing at the fork."""

import subprocess
import sys

import pytest

SCRIPT = """
import contextlib, os, signal, sys, threading, time
import numpy as np
import tileir as ti
from tileir.runtime import locks

moment = sys.argv[1]
reached, forked, parent = threading.Event(), threading.Event(), os.getpid()

def pause():
    if os.getpid() == parent and not reached.is_set():
        reached.set()
        forked.wait() if moment.endswith("for ever") else time.sleep(0.3)

def on_import(event, args):
    if event == "exec" and getattr(args[0], "co_filename", "").endswith("language/kernels.py"):
        pause()

def store(out, *, value):
    if moment.startswith("in a property"):
        from tileir.algebra.register_layout import RegisterLayout

        with contextlib.ExitStack() as stack:
            for member in vars(RegisterLayout).values():
                stack.enter_context(getattr(member, "lock", contextlib.nullcontext()))
            pause()
    elif moment != "importing":
        pause()
    out.write((0,), value)

store.__annotations__["out"] = "ti.ViewMut"
store = ti.kernel(store)
if moment == "importing":
    sys.addaudithook(on_import)
if moment.endswith("for ever"):
    locks._FORK_WAIT_SECONDS = 0.1
if moment.startswith("tuning"):
    store = ti.autotune([{"warps": 1}])(store)

def launch(value):
    out = np.zeros(1, np.int32)
    store[1](out, value=value)
    os.write(1, b"%d " % out[0])

thread = threading.Thread(target=launch, args=(1,))
thread.start()
assert reached.wait(60)
if os.fork() == 0:
    signal.alarm(20)
    launch(2)
    os._exit(0)
os.wait()
forked.set()
thread.join()
"""


@pytest.mark.parametrize("moment", ["importing", "tracing", "tuning for ever", "in a property for ever"])
def test_a_child_forked_during_a_compile(tmp_path, moment):
    (path := tmp_path / "script.py").write_text(SCRIPT)
    child = subprocess.run([sys.executable, path, moment], capture_output=True, text=True, timeout=120)
    assert sorted(child.stdout.split()) == ["1", "2"], child.stderr


HOLDS_THE_DRIVERS_LOCKS = """
import os, signal, threading
from tileir.runtime import cuda, streams

def hold():
    with cuda._lock, streams._lock:
        held.set()
        threading.Event().wait()

held = threading.Event()
threading.Thread(target=hold, daemon=True).start()
held.wait()
if os.fork() == 0:
    signal.alarm(20)
    with cuda._lock:
        streams.release_finished()
    os.write(1, b"free")
    os._exit(0)
os.wait()
"""


def test_a_child_forked_while_a_thread_is_in_the_driver():
    child = subprocess.run(
        [sys.executable, "-P", "-c", HOLDS_THE_DRIVERS_LOCKS], capture_output=True, text=True, timeout=120
    )
    assert child.stdout == "free", child.stderr
