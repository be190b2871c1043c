"""`import gpuvm` under `python -m gpuvm --policy lazy --record`."""

import ctypes
import json
import mmap
import sys
import tempfile
import unittest
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import gpuvm
import numpy as np

from device import PATTERN, SIZE, Device

DEVICE = Device()


def figure(name):
    return gpuvm.stats()[name]


class Tensor:
    """What settle uses of a PyTorch tensor."""

    def __init__(self, array, place="cpu"):
        self.shape, self.device = array.shape, SimpleNamespace(type=place)
        self.data_ptr = lambda: array.ctypes.data
        self.element_size = lambda: array.itemsize
        self.stride = lambda: [step // array.itemsize for step in array.strides]


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


class Stats(unittest.TestCase):
    def test_follow_a_deferred_download(self):
        self.assertIs(gpuvm.active(), True)
        before = gpuvm.stats()
        array = DEVICE.download()
        deferred = gpuvm.stats()
        for name, more in [("calls", 1), ("deferred_calls", 1), ("download_bytes_requested", SIZE),
                           ("bytes_requested", SIZE), ("upload_bytes_requested", 0)]:
            self.assertEqual(deferred[name] - before[name], more, name)
        self.assertLess(deferred["bytes_moved"] - before["bytes_moved"], SIZE // 100)
        np.testing.assert_array_equal(array, PATTERN)
        self.assertGreaterEqual(figure("download_bytes_moved") - before["download_bytes_moved"], SIZE)
        self.assertGreater(figure("faults"), deferred["faults"])

    def test_equal_the_totals_of_the_report(self):
        array = DEVICE.download()
        DEVICE.upload(array)
        np.testing.assert_array_equal(array, PATTERN)
        totals = gpuvm.report().json["totals"]
        self.assertEqual(gpuvm.stats(), {name: totals[name] for name in gpuvm.stats()})


@mock.patch.dict(sys.modules, torch=SimpleNamespace(Tensor=Tensor))
class Settle(unittest.TestCase):
    def test_fetches_every_kind_of_array(self):
        views = {
            "plain": lambda array: array,
            "read-only": read_only,
            "reversed": lambda array: array[::-1],
            "strided": lambda array: array.reshape(-1, 256)[::-1, 1::3].T,
            "dates": lambda array: array.view("datetime64[s]"),
            "memoryview": lambda array: memoryview(array)[::-2],
            "ctypes": lambda array: (ctypes.c_char * SIZE).from_buffer(array),
            "tensor": lambda array: Tensor(array.reshape(-1, 256).T),
        }
        for name, view in views.items():
            with self.subTest(name):
                array = DEVICE.download()
                before = gpuvm.stats()
                gpuvm.settle(view(array))
                self.assertGreater(figure("bytes_moved") - before["bytes_moved"], SIZE * 0.99)
                np.testing.assert_array_equal(array, PATTERN)
                self.assertEqual(figure("faults"), before["faults"])

    def test_leaves_the_rest_of_the_array_on_the_device(self):
        array = DEVICE.download()
        part = slice(200_000, 100_000, -1)
        before = gpuvm.stats()
        gpuvm.settle(array[part])
        np.testing.assert_array_equal(array[part], PATTERN[part])
        self.assertEqual(figure("faults"), before["faults"])
        self.assertLess(figure("bytes_moved") - before["bytes_moved"], SIZE // 2)

    def test_allows_writes_only_where_they_may_come(self):
        for settle, faults in [(gpuvm.settle, False), (lambda array: gpuvm.settle(array, write=False), True),
                               (lambda array: gpuvm.settle(read_only(array)), True)]:
            array = DEVICE.download()
            settle(array)
            before = figure("faults")
            array[len(array) // 2] = -1
            self.assertEqual(figure("faults") > before, faults)
            self.assertEqual(array[len(array) // 2], -1)

    def test_moves_nothing_for_other_memory(self):
        array = DEVICE.download()
        before = figure("bytes_moved")
        for other in (array[100_000:][:0], b"", b"text", np.float32(1), np.ones(()),
                      mmap.mmap(-1, 4096, prot=mmap.PROT_READ)):
            gpuvm.settle(other)
        self.assertEqual(figure("bytes_moved"), before)

    def test_refuses_what_is_not_in_host_memory(self):
        for wrong in (None, "text", 4096, Tensor(PATTERN, "cuda")):
            with self.assertRaisesRegex(TypeError, "host memory"):
                gpuvm.settle(wrong)


class Report(unittest.TestCase):
    def test_leaves_results_deferred(self):
        array = DEVICE.download()
        before = figure("bytes_moved")
        self.assertTrue(gpuvm.report().json["sites"])
        self.assertEqual(figure("bytes_moved"), before)
        np.testing.assert_array_equal(array, PATTERN)

    def test_is_saved_in_either_form(self):
        report = gpuvm.report()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            report.save(folder / "r.json")
            report.save(f"{folder}/r.HTML")
            self.assertEqual(json.loads((folder / "r.json").read_bytes()), report.json)
            self.assertEqual((folder / "r.HTML").read_bytes().decode(), report.html)
            with self.assertRaisesRegex(ValueError, r"\.json or \.html"):
                report.save(folder / "r.txt")

    def test_stays_inside_a_sandboxed_frame(self):
        real = gpuvm.report().html
        self.assertIn("<script", real)
        for page in (real, real + "\"'></iframe><b>&amp;"):
            tags = []
            parser = HTMLParser()
            parser.handle_starttag = lambda tag, attributes, tags=tags: tags.append((tag, dict(attributes)))
            parser.feed(gpuvm.Report(page)._repr_html_())
            [(tag, attributes)] = tags
            self.assertEqual((tag, attributes["sandbox"], attributes["srcdoc"]), ("iframe", "allow-scripts", page))


if __name__ == "__main__":
    unittest.main()
