"""Builds every .pyx under src/, and each micro-kernel once per instruction set.

A .pyx names the C files it links in a `# distutils: sources = ...` line, or a folder of
kernels in `# distutils: extra_objects = csrc/kernels/folder`.
LSQCORE_CHECKS=1 turns Cython's bounds checks on, and optimises less.
"""

import os
import platform
import sysconfig
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

KERNELS = Path("csrc/kernels")
SHARED_UTILITY = "lsqcore._core._cyutility"
CHECKS = os.environ.get("LSQCORE_CHECKS") == "1"

# python.org's macOS builds would compile for two CPUs at once, but each has its own kernel sets.
if sysconfig.get_platform().endswith("universal2"):
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")


def instruction_sets(msvc: bool) -> dict[str, list[str]]:
    """Compiler flags by kernel set. The cases match LSQ_FAMILY in csrc/dispatch.h."""
    target = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    if target.endswith(("x86_64", "amd64")):
        if msvc:
            return {"baseline": [], "avx2": ["/arch:AVX2"], "avx512": ["/arch:AVX512"]}
        avx2 = ["-mavx2", "-mfma"]
        avx512 = [*avx2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
        return {"baseline": [], "avx2": avx2, "avx512": avx512}
    if target.endswith(("aarch64", "arm64")) and not msvc:
        return {"baseline": [], "neon": []}
    return {"baseline": []}


def compiler_flags(msvc: bool) -> list[str]:
    """Compensated arithmetic breaks if the compiler fuses a product into a sum by itself."""
    if msvc:
        return ["/O2", "/fp:precise", "/std:c11", "/FIstrict.h"]
    flags = ["-g0", "-ffp-contract=off", "-fno-math-errno", "-Wno-unused-function"]
    # The sanitizers pad every local array, and their checks make unrolled loops slow to compile.
    flags += ["-O1"] if CHECKS else ["-O3", "-Wframe-larger-than=49152"]
    return [*flags, "-include", "strict.h"]


class BuildWithKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extensions(self) -> None:
        self.msvc = self.compiler.compiler_type == "msvc"
        if self.msvc and not self.compiler.initialized:
            self.compiler.initialize()  # or the parallel jobs would race to
        self.flags = compiler_flags(self.msvc)
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        kernels = [source for source in ext.sources if KERNELS in Path(source).parents]
        ext.sources = [source for source in ext.sources if source not in kernels]
        kernels += [
            str(c) for folder in ext.extra_objects for c in sorted(Path(folder).glob("*.c"))
        ]
        ext.extra_objects = []
        ext.extra_compile_args += self.flags
        if "csrc/threads.c" in ext.sources and not self.msvc:
            ext.extra_link_args.append("-pthread")
        for source in kernels:
            for name, flags in instruction_sets(self.msvc).items():
                ext.extra_objects.append(self.compile_kernel(source, name, flags, ext.name))
        ext.depends += ext.extra_objects
        super().build_extension(ext)

    def compile_kernel(self, source: str, isa: str, flags: list[str], owner: str) -> str:
        folder = str(Path(self.build_temp, owner, isa))
        (target,) = self.compiler.object_filenames([source], output_dir=folder)
        inputs = [Path(source), *Path("csrc").rglob("*.h")]
        newest = max(path.stat().st_mtime for path in inputs)
        if self.force or not Path(target).exists() or Path(target).stat().st_mtime < newest:
            self.compiler.compile(
                [source],
                output_dir=folder,
                include_dirs=["csrc"],
                macros=[("LSQ_ISA", isa), (f"LSQ_{isa.upper()}", "1")],
                extra_postargs=self.flags + flags + ([] if self.msvc else ["-fvisibility=hidden"]),
            )
        return target


def extensions() -> list[Extension]:
    modules = [
        Extension(
            ".".join(path.relative_to("src").with_suffix("").parts),
            [path.as_posix()],
            include_dirs=["csrc", np.get_include()],
            define_macros=[("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION")],
        )
        for path in sorted(Path("src").rglob("*.pyx"))
    ]
    modules.append(
        Extension(SHARED_UTILITY, ["src/lsqcore/_core/_cyutility.c"], include_dirs=["csrc"])
    )
    return cythonize(
        modules,
        quiet=True,
        build_dir="build/cython-checked" if CHECKS else "build/cython",
        include_path=["src"],
        shared_utility_qualified_name=SHARED_UTILITY,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKS,
            "initializedcheck": CHECKS,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
            "freethreading_compatible": True,
        },
    )


# Quietly, so that a compiler's error is not lost among a thousand lines of progress.
setup(ext_modules=extensions(), cmdclass={"build_ext": BuildWithKernels}, verbose=0)
