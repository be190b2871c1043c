"""A real Jupyter kernel. check-installs runs this where gpuvm[jupyter] is installed."""

import os
import select
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import start_new_kernel

SECONDS = 60
TITLE = 'a "kernel" <b> $HOME'


def install(*words):
    command = [sys.executable, "-m", "gpuvm", "install-kernel", *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=SECONDS, check=False)


def setUpModule():
    home = tempfile.TemporaryDirectory()
    unittest.addModuleCleanup(home.cleanup)
    os.environ.update(JUPYTER_DATA_DIR=home.name, IPYTHONDIR=home.name, PYTHONPATH=str(Path(__file__).parent))
    done = install("--policy", "lazy", "--display-name", TITLE)
    assert done.returncode == 0, done.stderr


class Installing(unittest.TestCase):
    def test_keeps_the_title(self):
        self.assertEqual(KernelSpecManager().get_kernel_spec("gpuvm").display_name, TITLE)

    def test_refuses_bad_input(self):
        for words, cause in [(["--name", "bad", "--policy", "x"], "--policy must be"), (["--name", "../bad"], "name")]:
            done = install(*words)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(cause, done.stderr)
            self.assertNotIn("Traceback", done.stderr)
        self.assertNotIn("bad", KernelSpecManager().find_kernel_specs())


class Kernel(unittest.TestCase):
    def execute(self, code, on_print=lambda: None):
        """The cell's result in each form, or the name of its exception."""
        result = {}

        def note(message):
            result.update(message["content"].get("data", {}))
            if message["content"].get("text", "").startswith("ready"):
                on_print()

        reply = self.client.execute_interactive(code, timeout=SECONDS, output_hook=note, stop_on_error=False)
        return reply["content"].get("ename", result)

    def value(self, code):
        result = self.execute(code)
        self.assertIn("text/plain", result)
        return result["text/plain"]

    def watch(self, process):
        descriptor = os.pidfd_open(process)
        self.addCleanup(os.close, descriptor)
        return lambda: self.assertTrue(select.select([descriptor], [], [], SECONDS)[0], "the kernel lives on")

    def test_from_start_to_shutdown(self):
        manager, self.client = start_new_kernel(kernel_name="gpuvm", startup_timeout=SECONDS)
        self.addCleanup(self.client.stop_channels)
        self.addCleanup(lambda: manager.has_kernel and manager.shutdown_kernel(now=True))
        self.execute("import gpuvm, os, time; from device import *; array = Device().download()")
        self.assertEqual(self.value("gpuvm.stats()['download_bytes_moved'] < SIZE // 100"), "True")
        self.assertIn('sandbox="allow-scripts"', self.execute("gpuvm.report()")["text/html"])
        self.assertEqual(self.value("gpuvm.report().json['totals']['download_bytes_requested'] == SIZE"), "True")

        cell = "[(at['file'], at['line']) for at in gpuvm.report().json['sites'][0]['stack'] if '[' in at['file']]"
        self.assertEqual(self.value(cell), "[('Cell In[1]', 1)]")

        wait = "print('ready', flush=True)\nwhile True: time.sleep(0.01)"
        self.assertEqual(self.execute(wait, on_print=manager.interrupt_kernel), "KeyboardInterrupt")
        self.assertEqual(self.value("bool((array == PATTERN).all())"), "True")

        for at_once in (False, True):
            expect_end = self.watch(int(self.value("import os; os.getpid()")))
            manager.restart_kernel(now=at_once)
            expect_end()
            self.client.wait_for_ready(SECONDS)
            self.assertEqual(self.value("import gpuvm; gpuvm.report().json['totals']['calls']"), "0")

        expect_end = self.watch(int(self.value("import os; os.getpid()")))
        tool = manager.provisioner.process
        manager.shutdown_wait_time = SECONDS
        manager.shutdown_kernel()
        expect_end()
        self.assertEqual(tool.returncode, 0)

    def test_ends_when_jupyter_dies(self):
        code = """if True:
            import os
            from jupyter_client.manager import start_new_kernel
            manager, client = start_new_kernel(kernel_name="gpuvm")
            print(manager.provisioner.pid, flush=True)
            input()
            os._exit(1)"""
        with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as jupyter:
            expect_end = self.watch(int(jupyter.stdout.readline()))
            jupyter.stdin.write(b"\n")
        expect_end()


if __name__ == "__main__":
    unittest.main()
