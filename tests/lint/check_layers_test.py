"""Each rule of scripts/check_layers.py finds a fault that is planted for it."""

import unittest

from check_layers import faults


def include(*names):
    return "".join(f'#include "{name}"\n' for name in names)


class Faults(unittest.TestCase):
    def expect(self, files, *words):
        found = list(faults(files))
        self.assertEqual(len(found), len(words), found)
        for fault, word in zip(found, words):
            self.assertIn(word, fault)

    def test_none_in_a_sound_tree(self):
        self.expect({"os/a.h": "", "os/a.cpp": include("os/a.h"), "engine/b.h": include("os/a.h") + "clean, cut"})

    def test_later_layer(self):
        self.expect({"os/a.h": include("memory/b.h"), "memory/b.h": ""}, "later layer")

    def test_unknown_folder(self):
        self.expect({"core/a.h": ""}, "no layer")

    def test_relative_path(self):
        self.expect({"os/a.h": include("b.h", "../cli/c.h"), "os/b.h": ""}, "relative", "relative")

    def test_cycle_through_a_source_file(self):
        self.expect({"os/a.h": "", "os/a.cpp": include("os/b.h"), "os/b.h": include("os/a.h")}, "cycle")

    def test_device_api_in_the_engine(self):
        for name in ("clFinish", "cl_mem", "CL_TRUE", "cuInit", "CUstream", "cudaMalloc", "opencl::", "CL/"):
            self.expect({"engine/a.cpp": f"x {name}", "hooks/b.cpp": name}, name)


if __name__ == "__main__":
    unittest.main()
