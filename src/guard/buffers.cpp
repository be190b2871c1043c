#include "guard/buffers.h"

#include <sys/socket.h>
#include <sys/uio.h>

#include <cstring>
#include <span>

#include "guard/real_mask.h"
#include "memory/page_set.h"
#include "memory/provenance.h"
#include "memory/registry.h"

namespace gpuvm::guard {
namespace {

constexpr size_t most_vectors = UIO_MAXIOV;
constexpr size_t longest_text = 128 * KiB;  // of an argument to exec

}  // namespace

// Page by page: guessing a length would fetch a neighbouring array, perhaps on a driver's thread.
void settle_text(Word text) {
  Range left = bytes_at(text, longest_text);
  if (!text || !is_tracked(left)) return;
  while (!left.empty()) {
    const Range step = left.clip(bytes_at(left.begin, 1).outer(page_bytes));
    settle(bytes_at(step.begin, 1), Access::read);
    if (!is_readable(step) || std::memchr(step.data(), 0, step.size())) return;
    left.begin = step.end;
  }
}

void settle_texts(Word array) {
  if (!runtime_in_use) return;
  for (; array; array += sizeof(Word)) {
    const Range entry = bytes_at(array, sizeof(Word));
    settle(entry, Access::read);
    if (!is_readable(entry) || !*as_pointer<Word>(array)) return;
    settle_text(*as_pointer<Word>(array));
  }
}

Buffers::Use Buffers::sent_with(Word flags) { return flags & MSG_ZEROCOPY ? kept : sent; }

void Buffers::keep(Word address, size_t size) {
  if (address && !is_own_call()) exclude(bytes_at(address, size));
}

void Buffers::buffer(Word address, size_t size, Use use) {
  if (use == kept) keep(address, size);
  access_.add(bytes_at(address, size), use == received ? Access::write : Access::read);
}

void Buffers::vectors(Word array, Word count, Use use) {
  if (count > most_vectors) return;  // Linux refuses them
  if (const auto* first =
          use == kept ? peek<const iovec>(array, count) : peek_to_hold<const iovec>(array, count))
    for (const iovec& vector : std::span(first, count))
      buffer(address_of(vector.iov_base), vector.iov_len, use);
}

void Buffers::message(Word header, Use use) {
  const auto* parts =
      use == kept ? peek<const msghdr>(header)
                  : peek_to_hold<const msghdr>(header, 1, use == received ? Access::write : Access::read);
  if (!parts) return;
  const Use copied = use == kept ? sent : use;
  if (parts->msg_name) buffer(address_of(parts->msg_name), parts->msg_namelen, copied);
  if (parts->msg_control) buffer(address_of(parts->msg_control), parts->msg_controllen, copied);
  vectors(address_of(parts->msg_iov), parts->msg_iovlen, use);
}

void Buffers::messages(Word headers, Word count, Use use) {
  const size_t used = std::min<size_t>(static_cast<unsigned>(count), most_vectors);
  out<mmsghdr>(headers, used);
  for (size_t index = 0; index < used; ++index) message(headers + index * sizeof(mmsghdr), use);
}

void Buffers::out_sized_by(Word address, Word size_address) {
  if (const auto* size = peek_to_hold<socklen_t>(size_address, 1, Access::write)) out<char>(address, *size);
}

// The guess applies only inside an array, so that it never makes a driver's thread fetch a neighbour.
void Buffers::unsized(Word address) {
  constexpr size_t generous_guess = 16 * KiB;
  if (runtime_in_use && is_tracked(bytes_at(address, 1))) out(address, generous_guess);
}

void Buffers::descriptor_sets(Word count, Word reading, Word writing, Word failing) {
  for (const Word set : {reading, writing, failing}) out<uint64_t>(set, (as_count(count) + 63) / 64);
}

void Buffers::signal_set(Word& argument) {
  const auto* wanted = peek<const os::SignalSet>(argument);
  if (!wanted) return;
  signals_ = {};
  segv_mask::bits_of(signals_) = mask_for_linux(*wanted);
  argument = address_of(&signals_);
}

void Buffers::signal_set_and_size(Word& argument) {
  const auto* given = peek<const Word>(argument, 2);
  if (!given) return;
  Word set = given[0];
  signal_set(set);
  // Linux reads only the first word of the copy.
  signals_.__val[1] = set;
  signals_.__val[2] = given[1];
  argument = address_of(&signals_.__val[1]);
}

}  // namespace gpuvm::guard
