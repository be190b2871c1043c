"""What a build, such as pip's, says when something is missing."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path


def packages_named(*options, environment=None):
    with tempfile.TemporaryDirectory() as build:
        command = [shutil.which("cmake"), "-S", Path(__file__).parents[2], "-B", build, *options]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode != 0
    return re.findall(r"\(Debian package (\S+)\)", done.stderr)


class Missing(unittest.TestCase):
    def test_one_library_is_named_alone(self):
        self.assertEqual(packages_named("-DCMAKE_DISABLE_FIND_PACKAGE_fmt=ON"), ["libfmt-dev"])

    def test_several_headers_are_named_at_once(self):
        named = packages_named("-DCMAKE_FIND_ROOT_PATH=/nonexistent", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY")
        self.assertEqual(named, ["opencl-c-headers", "libdw-dev", "libelf-dev"])

    def test_the_compiler(self):
        environment = {name: value for name, value in os.environ.items() if name != "CXX"}
        self.assertEqual(packages_named(environment=environment | {"PATH": "/nonexistent"}), ["g++"])


if __name__ == "__main__":
    unittest.main()
