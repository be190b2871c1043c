"""`python -m gpuvm`."""

import json
import re
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from gpuvm._tool import FLAGS

SHOW = "import gpuvm, json, sys; print(json.dumps([gpuvm.active(), sys.executable, sys.argv[1:]]))"


class Command(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        for name in ("show.py", "no suffix"):
            (self.folder / name).write_text(SHOW)

    def python(self, *words, status=0):
        done = subprocess.run(
            [sys.executable, *words], cwd=self.folder, capture_output=True, text=True, timeout=60, check=False
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done

    def gpuvm(self, *words, status=0):
        return self.python("-m", "gpuvm", *words, status=status)

    def test_runs_this_python_with_the_arguments_as_given(self):
        arguments = ["--report", "", "a b", "$HOME", "--", "-m"]
        for start in (["show.py"], ["no suffix"], ["-m", "show"], ["-c", SHOW], ["--", "show.py"], ["run", "show.py"],
                      ["--quiet", "--policy", "off", "--publisher=stop", "show.py"], ["run", "--", "-m", "show"]):
            with self.subTest(start):
                self.assertEqual(json.loads(self.gpuvm(*start, *arguments).stdout), [True, sys.executable, arguments])

    def test_keeps_the_options_of_the_interpreter(self):
        for start in (["-O", "-X", "utf8", "-m", "gpuvm"], ["-Xutf8", "-Om", "gpuvm"], ["-Xutf8", "-Omgpuvm"]):
            done = self.python(*start, "-c", "import sys; print(sys.flags.optimize, sys.flags.utf8_mode)", "")
            self.assertEqual(done.stdout, "1 1\n")

    def test_writes_a_report(self):
        self.gpuvm("--policy", "lazy", "--report", "r.json", "show.py")
        report = json.loads((self.folder / "r.json").read_bytes())
        self.assertEqual((report["policy"], report["preloaded"]), ("lazy", True))

    def test_ends_as_the_script_does(self):
        self.gpuvm("-c", "raise SystemExit(7)", status=7)
        self.gpuvm("-c", "import os; os.kill(os.getpid(), 15)", status=-signal.SIGTERM)

    def test_leaves_no_signal_ignored(self):
        show = ["grep", "SigIgn", "/proc/self/status"]
        self.assertEqual(self.gpuvm("run", "--", *show).stdout, subprocess.check_output(show, text=True, timeout=60))

    def test_compares_a_script_with_this_python(self):
        (self.folder / "log.py").write_text(
            "import gpuvm, sys; print(gpuvm.active(), sys.executable, file=open('log', 'a'))"
        )
        self.gpuvm("compare", "--runs", "1", "log.py")
        runs = set((self.folder / "log").read_text().splitlines())
        self.assertEqual(runs, {f"False {sys.executable}", f"True {sys.executable}"})

    def test_names_what_is_wrong(self):
        for words, cause in [([], "Usage"), (["--quiet"], "no program"), (["--bogus", "show.py"], "--bogus"),
                             (["--policy", "x", "show.py"], "--policy must be"), (["--report"], "needs a value"),
                             (["absent.py"], "absent.py"), (["doctor", "x"], "unexpected argument"),
                             (["install-kernel", "x"], "unexpected argument")]:
            with self.subTest(words):
                self.assertIn(cause, self.gpuvm(*words, status=2).stderr)

    def test_a_report_says_that_it_needs_a_recording(self):
        self.assertIn("--record", self.gpuvm("-c", "import gpuvm; gpuvm.report()", status=1).stderr)

    def test_knows_which_options_take_no_value(self):
        text = self.gpuvm("run", "--help").stdout + self.gpuvm("compare", "-h").stdout
        self.assertEqual(set(re.findall(r"^  (?:-h, ?)?(--[a-z-]+) *$", text, re.MULTILINE)), set(FLAGS))


if __name__ == "__main__":
    unittest.main()
