"""Compiles the kernel sources in a folder with NVIDIA's NVRTC, which needs no GPU.

usage: compile_for_real.py <folder that holds libnvrtc> <folder of sources> <architecture>...
"""

import ctypes
import multiprocessing
import pathlib
import sys

# Each source starts with a line that holds the library's options, and then this.
PRELUDE = (pathlib.Path(__file__).parents[2] / "tensor-cuda/src/source/prelude.cu").read_bytes()
BATCH = 32

libraries, folder, *architectures = sys.argv[1:]
# NVRTC looks for its builtins by name, and finds them if they are loaded.
for pattern in ["libnvrtc-builtins.so.*", "libnvrtc.so.*"]:
    nvrtc = ctypes.CDLL(str(next(pathlib.Path(libraries).rglob(pattern))))


def build(source: bytes, architecture: str, more: list[bytes]) -> tuple[bool, str]:
    """Whether it gives machine code, and the log."""
    options = [option for option in source.split(b"\n")[0].split()[1:] if b"gpu-architecture" not in option and option != b"-DWGMMA"]
    options += [b"--gpu-architecture=" + architecture.encode(), *more]
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, b"kernel.cu", 0, None, None) == 0
    status = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value + 1)
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return status == 0 and size.value > 0, log.value.decode()


def tensor_core_faults(path: pathlib.Path, architecture: str) -> list[str]:
    """It must not spill, and ptxas must not have had to run `wgmma` one at a time."""
    more = [b"--ptxas-options=-v"] + [b"-DWGMMA"] * (architecture == "sm_90a")
    is_built, log = build(path.read_bytes(), architecture, more)
    return [] if is_built and " 0 bytes spill stores" in log and "serialized" not in log else [f"{path} for {architecture}:\n{log}"]


def other_faults(paths: list[pathlib.Path], architecture: str) -> list[str]:
    """They need only compile. NVRTC is slow to start, so they share a program unless that fails."""
    parts = [path.read_bytes().split(PRELUDE) for path in paths]
    kernels = [b"namespace k%d {\n%b}\n" % (n, own.replace(b" run(", b" run%d(" % n)) for n, (_, own) in enumerate(parts)]
    source = paths[0].read_bytes() if len(paths) == 1 else b"".join([parts[0][0], PRELUDE, *kernels])
    is_built, log = build(source, architecture, [b"--Ofast-compile=max"])
    if is_built:
        return []
    if len(paths) == 1:
        return [f"{paths[0]} for {architecture}:\n{log}"]
    return [fault for path in paths for fault in other_faults([path], architecture)]


if __name__ == "__main__":
    sources = sorted(pathlib.Path(folder).glob("*.cu"))
    on_tensor_cores = [path for path in sources if b"#define HALF" in path.read_bytes()]
    others = [path for path in sources if path not in on_tensor_cores]
    batches = [others[start : start + BATCH] for start in range(0, len(others), BATCH)]
    faults: list[str] = []
    # NVRTC stays in its quick mode once it has been asked for it, so each kind gets its own processes.
    for check, items in [(tensor_core_faults, on_tensor_cores), (other_faults, batches)]:
        with multiprocessing.Pool() as pool:
            faults += sum(pool.starmap(check, [(item, architecture) for item in items for architecture in architectures], 1), [])
    print(*faults[:5], f"{len(sources)} kernels for {', '.join(architectures)}: {len(faults)} failed", sep="\n")
    sys.exit(1 if faults or not sources else 0)
