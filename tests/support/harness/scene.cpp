#include "support/harness/scene.h"

#include <unistd.h>

namespace support {
namespace {

constexpr const char* spin_source = R"(
  kernel void spin(global uint* state) {
    uint value = *state;
    for (uint round = 0; round < 8000000; ++round) value = (value ^ value >> 7) * 69069 + round;
    *state = value;
  })";

const cl_event* list_of(Events events) { return events.size() ? events.begin() : nullptr; }

cl_event start_kernel(cl_command_queue queue, cl_kernel kernel, cl_mem buffer, Events after) {
  const size_t items = words_in(info<size_t>(clGetMemObjectInfo, buffer, CL_MEM_SIZE));
  cl_event done = nullptr;
  set_arguments(kernel, buffer);
  REQUIRE_CL(
      clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, nullptr, after.size(), list_of(after), &done));
  REQUIRE_CL(clFlush(queue));
  return done;
}

}  // namespace

Scene::Scene(const Device& device)
    : Device(device), data(buffer(array_bytes)), words(heap_words(array_bytes)) {}

Words Scene::defer(Word seed) const {
  fill(data, seed);
  finish();
  const Counters before = Counters::now();
  REQUIRE_MOVES_AT_MOST(edge_bytes, download(words, data));
  // Later on, `auto` may have learnt that deferring does not pay here.
  const bool must_defer = under_lazy_policy() || (current_mode().is(mode::auto_gpu) && before.deferred == 0);
  if (must_defer) REQUIRE_THAT(before.since().deferred, >=, 1);
  return words;
}

Words Scene::share(Word seed) const {
  upload(data, support::fill(words, seed));
  REQUIRE_MOVES_AT_MOST(edge_bytes, upload(data, words));
  return words;
}

bool Scene::uploads_as(Word seed, unsigned stirs) const {
  cl_mem copy = buffer(words.size_bytes());
  upload(copy, words);
  const bool verdict = holds(copy, seed, stirs);
  REQUIRE_CL(clReleaseMemObject(copy));
  return verdict;
}

cl_event Scene::stall() const {
  return start_kernel(queue, create(clCreateKernel, build(spin_source), "spin"), buffer(sizeof(Word)), {});
}

cl_event Scene::start_upload(cl_mem to, ConstWords from, Events after) const {
  cl_event done = nullptr;
  REQUIRE_CL(clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, from.size_bytes(), from.data(), after.size(),
                                  list_of(after), &done));
  REQUIRE_CL(clFlush(queue));
  return done;
}

cl_event Scene::start_download(Words to, cl_mem from, Events after) const {
  cl_event done = nullptr;
  REQUIRE_CL(clEnqueueReadBuffer(queue, from, CL_FALSE, 0, to.size_bytes(), to.data(), after.size(),
                                 list_of(after), &done));
  REQUIRE_CL(clFlush(queue));
  return done;
}

cl_event Scene::start_stir(cl_mem buffer, Events after) const {
  return start_kernel(queue, stir_kernel, buffer, after);
}

cl_mem Scene::sub_buffer(size_t offset, size_t bytes, cl_mem_flags flags) const {
  const cl_buffer_region region{offset, bytes};
  return create(clCreateSubBuffer, data, flags, CL_BUFFER_CREATE_TYPE_REGION, &region);
}

void wait_for(cl_event event) { REQUIRE_CL(clWaitForEvents(1, &event)); }

void raise_flag(int& flag) { __atomic_store_n(&flag, 1, __ATOMIC_RELEASE); }

void announce_thread(int& flag) { __atomic_store_n(&flag, gettid(), __ATOMIC_RELEASE); }

int await_flag(const int& flag) {
  while (!__atomic_load_n(&flag, __ATOMIC_ACQUIRE)) usleep(200);
  return flag;
}

}  // namespace support
