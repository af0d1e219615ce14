"""Compiles the kernel sources in a folder with NVIDIA's NVRTC, which needs no GPU.

usage: compile_for_real.py <folder that holds libnvrtc> <folder of sources> <architecture>...
"""

import ctypes
import multiprocessing
import pathlib
import sys

TENSOR_CORES = b"#define HALF"

libraries, folder, *architectures = sys.argv[1:]
# NVRTC looks for its builtins by name, and finds them if they are loaded.
for pattern in ["libnvrtc-builtins.so.*", "libnvrtc.so.*"]:
    nvrtc = ctypes.CDLL(str(next(pathlib.Path(libraries).rglob(pattern))))


def fault(job: tuple[pathlib.Path, str]) -> str | None:
    """The log if the source does not compile, or spills beside tensor cores. Its first line holds the library's options."""
    path, architecture = job
    source = path.read_bytes()
    options = [option for option in source.split(b"\n")[0].split()[1:] if b"gpu-architecture" not in option and option != b"-DWGMMA"]
    options.append(b"--gpu-architecture=" + architecture.encode())
    has_tensor_cores = TENSOR_CORES in source
    if has_tensor_cores:
        options += [b"--ptxas-options=-v"] + [b"-DWGMMA"] * (architecture == "sm_90a")
    else:
        # Only whether it compiles is asked.
        options.append(b"--Ofast-compile=max")
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, bytes(path), 0, None, None) == 0
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    # ptxas also says when it has had to run `wgmma` one at a time.
    is_slow = has_tensor_cores and (b" 0 bytes spill stores" not in log.value or b"serialized" in log.value)
    return None if status == 0 and size.value > 0 and not is_slow else f"{path} for {architecture}:\n{log.value.decode()}"


if __name__ == "__main__":
    sources = sorted(pathlib.Path(folder).glob("*.cu"))
    jobs = [(path, architecture) for path in sources for architecture in architectures]
    faults: list[str] = []
    # NVRTC stays in its quick mode once it has been asked for it, so each kind gets its own processes.
    for kind in (True, False):
        with multiprocessing.Pool() as pool:
            own = [job for job in jobs if (TENSOR_CORES in job[0].read_bytes()) == kind]
            faults += filter(None, pool.imap_unordered(fault, own, 4))
    print(*faults[:5], f"{len(sources)} kernels for {', '.join(architectures)}: {len(faults)} failed", sep="\n")
    sys.exit(1 if faults or not jobs else 0)
