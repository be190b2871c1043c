"""`import gpuvm` in a process that gpuvm did not start."""

import unittest
from pathlib import Path

import gpuvm


class Outside(unittest.TestCase):
    def test_the_library_is_never_loaded(self):
        self.assertIs(gpuvm.active(), False)
        self.assertNotIn("libgpuvm", Path("/proc/self/maps").read_text())

    def test_figures_say_how_to_start(self):
        for function in (gpuvm.stats, gpuvm.report):
            with self.assertRaisesRegex(gpuvm.NotActiveError, "python -m gpuvm script.py"):
                function()

    def test_settle_only_checks_its_argument(self):
        data = bytearray(b"abc")
        gpuvm.settle(data)
        data += b"d"  # fails if the buffer was not released
        self.assertEqual(data, b"abcd")
        with self.assertRaisesRegex(TypeError, "host memory.*not list"):
            gpuvm.settle([1, 2])


if __name__ == "__main__":
    unittest.main()
