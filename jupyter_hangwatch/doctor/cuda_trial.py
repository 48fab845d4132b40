"""The doctor's child that starts CUDA, so that a hang is not the doctor's own."""

from __future__ import annotations

import ctypes
import os
import time

from jupyter_hangwatch.doctor.trial_messages import CudaFailed, CudaStarted, DriverAbsent, DriverLoaded
from jupyter_hangwatch.model.selection import gpu_libraries_among
from jupyter_hangwatch.platforms import processes
from jupyter_hangwatch.transport import probe


def _loaded() -> DriverLoaded:
    return DriverLoaded(gpu_libraries_among(processes.mapped_files(os.getpid())))


def main() -> None:
    tell = probe.open_replies()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        tell(DriverAbsent())
        return
    tell(_loaded())
    device, handle, start = ctypes.c_int(), ctypes.c_void_p(), time.monotonic()
    calls = {
        "cuInit": (0,),
        "cuDeviceGet": (ctypes.byref(device), 0),
        "cuDevicePrimaryCtxRetain": (ctypes.byref(handle), device),
    }
    for call, arguments in calls.items():
        code = getattr(driver, call)(*arguments)
        tell(_loaded())  # Each call may load more of them.
        if code:
            name = ctypes.c_char_p()
            if hasattr(driver, "cuGetErrorName"):
                driver.cuGetErrorName(code, ctypes.byref(name))
            tell(CudaFailed(call, code, name.value.decode() if name.value else f"error {code}"))
            return
    tell(CudaStarted(time.monotonic() - start))
