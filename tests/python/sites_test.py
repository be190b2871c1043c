"""The lines of a Python program in its report. GPUVM_TEST_PYTHON names another interpreter to run it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["GPUVM_TEST_BUILD"])
SUBJECTS = Path(__file__).parent / "subjects"
PYTHON = os.environ.get("GPUVM_TEST_PYTHON", sys.executable)
LINES = {
    text.rpartition("  # ")[2]: number
    for number, text in enumerate((SUBJECTS / "script.py").read_text("utf-8").splitlines(), 1)
}


def report_of(folder, words, packages=SUBJECTS / "site-packages"):
    environment = {**os.environ, "PYTHONPATH": str(packages), "LD_LIBRARY_PATH": str(BUILD / "lib/mock")}
    command = [BUILD / "bin/gpuvm", "run", "--quiet", "--policy", "lazy", "--report", "r.json", PYTHON, *words]
    subprocess.run(command, cwd=folder, env=environment, check=True, timeout=100)
    return json.loads((folder / "r.json").read_text("utf-8"))


def new_folder(add_cleanup):
    folder = tempfile.TemporaryDirectory()
    add_cleanup(folder.cleanup)
    return Path(folder.name)


class OpenCL(unittest.TestCase):
    CALLS = ("clEnqueueWriteBuffer", "clEnqueueReadBuffer")

    @classmethod
    def setUpClass(cls):
        folder = new_folder(cls.addClassCleanup)
        cls.script = str(shutil.copy(SUBJECTS / "script.py", folder / "my <b> größe 🙂.py"))
        cls.sites = report_of(folder, [cls.script, cls.__name__])["sites"]

    def at(self, name):
        return [site for site in self.sites if (site["file"], site["line"]) == (self.script, LINES[name])]

    def test_each_line_is_one_site(self):
        for name, function in [("result", "main"), ("spread", "main"), ("deep", "main"), ("thread", "in_thread"),
                               ("constructor", "__init__"), ("generator", "größe_計算")]:
            with self.subTest(name):
                (site,) = self.at(name)
                self.assertEqual((site["function"], site["calls"]), (function, 20))
                self.assertEqual(site["call"], self.CALLS[name in ("result", "spread")])

    def test_the_stack_is_pythons(self):
        stack = self.at("constructor")[0]["stack"]
        self.assertEqual([frame["function"] for frame in stack], ["copy", "upload", "__init__", "main", "<module>"])
        self.assertIn("site-packages/arrays", stack[0]["file"])
        self.assertEqual(stack[-1]["line"], LINES["top"])

    def test_two_calls_of_a_helper_are_told_apart(self):
        verdicts = {site["called_from"][0]["line"]: site["verdict"] for site in self.at("helper")}
        self.assertEqual(set(verdicts), {LINES["weights"], LINES["frame"]})
        self.assertEqual(verdicts[LINES["weights"]], "uploaded unchanged")

    def test_the_first_touch_is_a_line_of_the_script(self):
        (result,), (ignored,) = self.at("result"), self.at("spread")
        touch = result["first_touch"]
        self.assertEqual((touch["file"], touch["line"], touch["function"]), (self.script, LINES["conversion"], "main"))
        self.assertEqual(touch["stack"][0]["function"], "convert")
        self.assertEqual(result["verdict"], "needed")
        self.assertIn(f".py:{LINES['conversion']}", result["advice"])
        self.assertEqual((ignored["verdict"], ignored["first_touch"]), ("never read by the host", None))
        touches = [site["first_touch"] and site["first_touch"]["line"] for site in self.at("helper")]
        self.assertCountEqual(touches, [None, LINES["write"]])

    def test_short_lived_code_keeps_its_own_lines(self):
        found = [(site["file"], site["line"]) for site in self.sites if site["file"].startswith("/cells/")]
        self.assertCountEqual(found, [(f"/cells/{n // 2}.py", n % 2 * 200 + 1) for n in range(1, 21)])


class CUDA(OpenCL):
    CALLS = ("cuMemcpyHtoD", "cuMemcpyDtoH")


UPLOAD = "import arrays\narrays.upload(arrays.OpenCL(), bytearray(arrays.SIZE))"


class Files(unittest.TestCase):
    def test_packages_in_any_folder_are_not_the_users(self):
        folder = new_folder(self.addCleanup)
        shutil.copytree(SUBJECTS / "site-packages/arrays", folder / "arrays")
        (folder / "arrays-1.0.dist-info").mkdir()
        (folder / "own.py").write_text(UPLOAD)
        (site,) = report_of(folder, ["own.py"], packages=folder)["sites"]
        self.assertEqual((site["file"], site["line"]), (str(folder / "own.py"), 2))

    def test_a_librarys_thread_gets_the_main_threads_line(self):
        code = """import arrays
device, array = arrays.OpenCL(), bytearray(arrays.SIZE)
arrays.upload(device, array)
for _ in range(3): arrays.download_in_background(device, array)
for _ in range(2): arrays.download_in_background(device, array)"""
        sites = report_of(new_folder(self.addCleanup), ["-c", code])["sites"]
        found = [(site["line"], site["calls"], site["on_other_thread"]) for site in sites]
        self.assertEqual(found, [(4, 3, True), (5, 2, True), (3, 1, False)])

    def test_a_cell_is_found_in_its_notebook(self):
        folder = new_folder(self.addCleanup)
        cells = [("markdown", "# Title"), ("code", "1"), ("code", UPLOAD.splitlines(keepends=True))]
        (folder / "broken.ipynb").write_text("{")
        (folder / "blur.ipynb").write_text(json.dumps({"cells": [{"cell_type": k, "source": s} for k, s in cells]}))
        code = f"exec(compile({UPLOAD!r}, '/tmp/ipykernel_7/3532880480.py', 'exec'))"  # as ipykernel names it
        (site,) = report_of(folder, ["-c", code])["sites"]
        self.assertEqual((site["file"], site["line"]), (f"{folder}/blur.ipynb, code cell 2", 2))


if __name__ == "__main__":
    unittest.main()
