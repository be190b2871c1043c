// What most cases start from: a device, a buffer and a heap array of the same size.
#pragma once

#include <initializer_list>

#include "support/harness/case.h"
#include "support/process.h"

namespace support {

constexpr size_t array_bytes = 4 * MiB, array_words = words_in(array_bytes), middle = array_words / 2;

// The partial pages at both ends, which even a deferred transfer moves.
constexpr size_t edge_bytes = 2 * page_bytes;

// With one driver thread, a fault on that thread could never be served.
constexpr const char* one_thread = "POCL_MAX_PTHREAD_COUNT=1";

using Events = std::initializer_list<cl_event>;

struct Scene : Device {
  explicit Scene(cl_command_queue_properties properties = 0) : Scene(Device::open(properties)) {}
  explicit Scene(const Device& device);

  // Both leave the pattern in `data` and in the words; under the lazy policy they insist on the named state.
  Words defer(Word seed) const;  // the words are on the device only
  Words share(Word seed) const;  // the words are on both sides

  // Uploads the words to a new buffer and looks at what arrived.
  bool uploads_as(Word seed, unsigned stirs = 0) const;

  // Keeps the queue busy for some milliseconds, so that what follows is still in flight, without a user event.
  cl_event stall() const;

  cl_event start_upload(cl_mem to, ConstWords from, Events after = {}) const;
  cl_event start_download(Words to, cl_mem from, Events after = {}) const;
  cl_event start_stir(cl_mem buffer, Events after = {}) const;

  cl_mem sub_buffer(size_t offset, size_t bytes, cl_mem_flags flags = 0) const;

  cl_mem data;
  Words words;
};

void wait_for(cl_event event);

// For a flag that another thread sets. The harness's timeout ends a wait that is in vain.
void raise_flag(int& flag);
void announce_thread(int& flag);  // raises it to the id of the thread
int await_flag(const int& flag);

}  // namespace support

#define REQUIRE_MOVES_AT_MOST(bytes, ...)                 \
  do {                                                    \
    const auto at_start = support::Counters::now();       \
    __VA_ARGS__;                                          \
    REQUIRE_IF_LAZY(at_start.since().moved(), <=, bytes); \
  } while (false)
