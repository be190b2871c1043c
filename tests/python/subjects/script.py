"""sites_test.py finds each line by its comment."""

import os
import sys
import threading

import arrays

ROUNDS = 20
device = getattr(arrays, sys.argv[1])()


def new_array():
    return bytearray(b"gpuvm!!\n") * (arrays.SIZE // 8)


def send(array):
    arrays.upload(device, array)  # helper


class Model:
    def __init__(self, array):
        arrays.upload(device, array)  # constructor


def größe_計算(array):
    yield arrays.upload(device, array)  # generator


def in_thread(array):
    arrays.upload(device, array)  # thread


def main():
    weights, frame, result, ignored, other = (new_array() for _ in range(5))
    for step in range(ROUNDS):
        send(weights)  # weights
        frame[len(frame) // 2] = step  # write
        send(frame)  # frame
        arrays.download(device, result)  # result
        converted = arrays.convert(result)  # conversion
        assert converted == frame
        arrays.download(  # spread
            device,
            ignored,
        )
        arrays.upload(device, other, depth=40 + step % 3)  # deep
        Model(other)
        list(größe_計算(other))
        thread = threading.Thread(target=in_thread, args=(other,))
        thread.start()
        thread.join()

    # As in a notebook, each is freed before the next is made, and differs only in its file or its lines.
    for number in range(1, ROUNDS + 1):
        text = "\n" * (number % 2 * 200) + "arrays.upload(device, other)"
        exec(compile(text, f"/cells/{number // 2}.py", "exec"), globals(), {"other": other})  # noqa: S102
    os._exit(0)  # some allocators write to an array as they free it


main()  # top
