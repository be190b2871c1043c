// Pending host I/O: commands in a driver's queues that have yet to read or write host memory. Those pages must
// keep their access, and bytes that a command is yet to write cannot be sent anywhere early.
#pragma once

#include <optional>

#include "device/device.h"

namespace gpuvm::pending_io {

enum class Kind : uint8_t {
  ordinary,
  edge,    // of a transfer that the engine made, so it waits for nothing but the device
  linked,  // it named a linked array, whose uses wait for it
};

struct Command {
  void* queue;
  Range bytes;
  Access access;
  Kind kind;
  // An event would slow a small command. It comes without, and gets a marker's fence if anybody ever asks.
  FenceRef fence;
  FenceRef (*enqueue_marker)(void* queue) = nullptr;
};

// The commands that need at least this access to some of these bytes.
struct Filter {
  Range bytes = Range::everything();
  Access at_least = Access::read;
  std::optional<Kind> kind = {};
  const void* queue = nullptr;  // null: any
  bool has_fence = false;       // already
};

// The caller keeps the bytes in use until this returns.
void add(Command command);

// The hull of the pages, among these bytes, that such commands need; empty if there is none.
Range busy_part(Range bytes, Access at_least = Access::read, std::optional<Kind> kind = {});

// Each command in the queue, or with null in any, has a fence afterwards, which outlasts the queue.
void give_fences(const void* queue = nullptr);

Fences fences_of(const Filter& filter);

// One that fails is over too.
void wait_for(const Fences& fences);
void wait_for(const Filter& filter);

// For a caller that waits for a whole queue: it asks for the latest number first, and forgets afterwards.
uint64_t latest_number();
void forget_up_to(const void* queue, uint64_t number);

// Lets go of the fences of finished commands.
void forget_finished();

}  // namespace gpuvm::pending_io
