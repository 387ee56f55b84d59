"""Builds the Cython and C examples: `python setup.py build_ext --inplace`."""

from Cython.Build import cythonize
from setuptools import Extension, setup

import lsqcore

setup(
    name="lsqcore-examples",
    py_modules=[],
    ext_modules=[
        *cythonize("smoothing.pyx", build_dir="build"),
        Extension("circles", ["circles.c"], include_dirs=[lsqcore.get_include()]),
    ],
)
