// The OpenCL that the managed programs need. Each of their threads has a number, and under it a buffer.
#include <array>
#include <csignal>
#include <mutex>

#include "support/counters.h"
#include "support/device.h"

using namespace support;

namespace {

std::mutex kernel_mutex;
std::array<cl_mem, 8> buffers;

const Device& device() {
  static const Device only = [] {
    const Device opened = Device::open();
    opened.stir(opened.buffer(MiB));  // a compiler at work installs handlers of its own
    opened.finish();
    return opened;
  }();
  return only;
}

}  // namespace

extern "C" {

cl_command_queue native_queue() { return device().queue; }

cl_mem native_buffer(int number, int words) {
  cl_mem& buffer = buffers.at(number);
  return buffer ? buffer : buffer = device().buffer(words * sizeof(Word));
}

void native_stir(cl_mem buffer) {
  const std::lock_guard locked(kernel_mutex);
  device().stir(buffer);
}

// Downloads the pattern, and returns how many transfers have been deferred so far.
uint64_t native_produce(Word* address, size_t words, Word seed) {
  const std::lock_guard locked(kernel_mutex);
  device().produce({address, words}, seed);
  return Counters::now().deferred;
}

bool native_holds(const Word* address, size_t words, Word seed) { return holds({address, words}, seed); }

// JNI's first two parameters are of no use here, which spares its headers.
void Java_NullPointers_roundTrip(void*, void*, int number, Word* address, int words) {
  cl_mem buffer = native_buffer(number, words);
  device().upload(buffer, Words(address, words));
  native_stir(buffer);
  device().download(Words(address, words), buffer);
}

int64_t Java_NullPointers_faults(void*, void*) { return static_cast<int64_t>(Counters::now().faults); }

bool Java_NullPointers_handlerIsOneShot(void*, void*) {
  struct sigaction action {};
  sigaction(SIGSEGV, nullptr, &action);
  return action.sa_flags & SA_RESETHAND;
}
}
