// io_uring's three system calls. Linux uses the memory that they name after they have returned.
#include <linux/io_uring.h>

#include "guard/kept.h"
#include "guard/uring/entries.h"
#include "guard/uring/ring.h"
#include "guard/uring/rings.h"

namespace gpuvm::guard {
namespace {

using namespace uring;

void keep_user_memory(const Parameters& parameters) {
  const Mappings memory = Ring::user_memory(parameters);
  for (const Range bytes : {memory.queue, memory.entries}) Buffers::keep(bytes.begin, bytes.size());
}

// io_uring_setup(size, parameters)
Word set_up(Call& call) {
  if (is_drivers_call()) return call.forward();
  Buffers held(call);
  const auto* parameters = held.peek<const Parameters>(call.b, 1, Access::write);
  if (parameters) keep_user_memory(*parameters);
  const Word result = held.forward();
  if (as_int(result) < 0) return result;
  if (!parameters || parameters->flags & ~Parameters::known_flags)
    give_up("the program has a kind of io_uring that gpuvm does not know");
  else if (parameters->flags & Parameters::polled_by_thread)
    give_up_for_polling();
  else
    note_ring(as_int(result), *parameters);
  return result;
}

// io_uring_enter(ring, to_submit, to_await, flags, argument, size)
Word enter(Call& call) {
  constexpr Word extended = 1 << 3, by_index = 1 << 4, in_region = 1 << 6;
  struct Extension {
    Word mask, unused, timeout;
  };
  if (is_drivers_call()) return call.forward();
  if (const auto count = static_cast<uint32_t>(call.b))
    keep_submissions(as_int(call.a), call.d & by_index, count);
  if (!(call.d & IORING_ENTER_GETEVENTS) || call.d & in_region) return call.forward();
  Buffers held(call);
  Extension extension{};
  if (!(call.d & extended)) {
    held.signal_set(held.e);
  } else if (const auto* given = call.f == sizeof extension ? held.peek<const Extension>(call.e) : nullptr) {
    extension = *given;
    held.signal_set(extension.mask);
    held.in<timespec>(extension.timeout);
    held.e = address_of(&extension);
  }
  return held.forward();
}

// IORING_REGISTER_*
enum Request : uint32_t {
  buffers = 0,
  files = 2,
  files_update = 6,
  files2 = 13,
  files_update2 = 14,
  buffers2 = 15,
  buffers_update = 16,
  ring_indexes = 20,
  buffer_ring = 22,
  zero_copy_queue = 32,
  resize = 33,
  region = 34,
  query = 35,
  first_unknown = 38,
};

// io_uring_rsrc_register and io_uring_rsrc_update2. The second begins with an io_uring_rsrc_update.
struct Table {
  uint32_t count, flags;
  Word unused, data, tags;
};
struct Change {
  uint32_t index, unused;
  Word data;
};
struct TaggedChange : Change {
  Word tags;
  uint32_t count, unused2;
};

void keep_buffers(Word vectors, size_t count) {
  constexpr size_t most = 16384;
  for (const iovec& vector : kept<iovec>(vectors, count <= most ? count : 0))
    Buffers::keep(address_of(vector.iov_base), vector.iov_len);
}

void name_resources(Buffers& call, bool are_buffers, Word data, Word tags, size_t count) {
  call.in<uint64_t>(tags, count);
  are_buffers ? keep_buffers(data, count) : call.in<int>(data, count);
}

void name_memory(Buffers& call, uint32_t request, Word argument, size_t count) {
  using Pair = std::array<Word, 2>;
  call.unsized(argument);
  switch (request) {
    case buffers: return keep_buffers(argument, count);
    case files: return call.in<int>(argument, count);
    case files_update:
      if (const auto* change = call.peek<const Change>(argument)) call.in<int>(change->data, count);
      return;
    case files2:
    case buffers2:
      if (const auto* table = call.peek<const Table>(argument))
        name_resources(call, request == buffers2, table->data, table->tags, table->count);
      return;
    case files_update2:
    case buffers_update:
      if (const auto* change = call.peek<const TaggedChange>(argument))
        name_resources(call, request == buffers_update, change->data, change->tags, change->count);
      return;
    case buffer_ring:  // The program adds buffers to it at any time, with no system call.
      has_unseen_buffers = true;
      for (const Pair& ring : kept<Pair>(argument)) keep_buffer(ring[0], as_count(ring[1]) * sizeof(Pair));
      return;
    case resize:
      for (const Parameters& parameters : kept<Parameters>(argument)) keep_user_memory(parameters);
      return forget_rings();
    case region:
      for (const Word description : kept<Word>(argument))
        for (const auto& [address, size] : kept<Pair>(description)) Buffers::keep(address, size);
      return;
    default:  // These have pointers at any depth.
      if (request == zero_copy_queue || request >= query) call.out(0, Range::everything().size());
  }
}

// io_uring_register(ring, request, argument, count)
Word register_with(Call& call) {
  constexpr uint32_t by_index = 1U << 31;
  const uint32_t request = call.b & (by_index - 1);
  if (is_drivers_call()) {
    if (!(call.b & by_index)) note_drivers_ring(as_int(call.a));
    return call.forward();
  }
  Buffers held(call);
  name_memory(held, request, call.c, static_cast<uint32_t>(call.d));
  const Word result = held.forward();
  if (as_int(result) < 0) return result;
  if (request == zero_copy_queue || request >= first_unknown)
    give_up("the program registers something with io_uring whose memory gpuvm cannot tell");
  if (request == ring_indexes)
    for (const Change& change : std::span(as_pointer<const Change>(call.c), as_count(result)))
      note_index(change.index, as_int(change.data));
  return result;
}

}  // namespace

GUARD_NUMBER(io_uring_setup, set_up);
GUARD_NUMBER(io_uring_enter, enter);
GUARD_NUMBER(io_uring_register, register_with);

}  // namespace gpuvm::guard
