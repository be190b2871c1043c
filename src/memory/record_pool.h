#pragma once

#include <atomic>
#include <cstddef>

namespace gpuvm {

// Zeroed memory for what the guards record, never freed; null if there is none. Unlike the arena it takes no
// lock, so signal handlers and the child of a fork can use it, and the first megabytes need no system call.
void* allocate_record(size_t bytes);

// The record that the link points to, made now if there is none. Whoever loses a race wastes one.
template <class Record>
Record* find_or_add(std::atomic<Record*>& link) {
  Record* known = link.load(std::memory_order_acquire);
  if (known) return known;
  auto* fresh = static_cast<Record*>(allocate_record(sizeof(Record)));
  return link.compare_exchange_strong(known, fresh) ? fresh : known;
}

}  // namespace gpuvm
