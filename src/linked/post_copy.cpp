#include "linked/post_copy.h"

#include "device/transfer.h"
#include "memory/coherence.h"
#include "memory/registry.h"

namespace gpuvm::linked {
namespace {

// The part of `bytes` from `at` to the end of its aligned word.
Range word_at(Address at, Range bytes) { return {at, std::min(align_up(at + 1, sizeof(uint64_t)), bytes.end)}; }

uint64_t load(const char* from, size_t size) {
  uint64_t word = 0;
  memcpy(&word, from, size);
  return word;
}

// All ones in each byte that is not zero.
uint64_t nonzero_bytes(uint64_t word) {
  uint64_t mask = 0;
  for (uint64_t byte = 0xff; byte; byte <<= 8)
    if (word & byte) mask |= byte;
  return mask;
}

}  // namespace

bool PostCopy::land(Array& array, Replica& source) {
  const size_t size = array.bytes.size();
  const os::Scratch original(size);
  // The copy is aligned as the array is, so the hook can use it as the same type.
  const size_t lead = array.bytes.begin % os::page_size();
  os::Scratch landed(lead + size);
  if (!original || !landed || !source.await({0, size}, Access::read) ||
      !transfer(source.buffer, Direction::download, 0, original.bytes(), {}))
    return false;
  char* const copy = landed.bytes().data() + lead;
  memcpy(copy, original.bytes().data(), size);
  LockedArray::forbidden_because =
      "a post-copy hook must not call gpuvm or touch a linked array, only its copy";
  hook_(copy, array.bytes.data(), bytes_, context_);
  LockedArray::forbidden_because = nullptr;

  // Words in an image's gaps stay on the host as an earlier copy left them.
  const auto has_landed = [&](Address at) {
    return source.buffer.bytes_in(array.offsets(word_at(at, array.bytes))) > 0;
  };
  patches_.erase_if([&](const Patch& patch) { return has_landed(patch.at); });
  const bool kept_some = !patches_.empty();
  for (Range word = word_at(array.bytes.begin, array.bytes); !word.empty();
       word = word_at(word.end, array.bytes)) {
    const size_t offset = array.offsets(word).begin;
    const Patch patch{word.begin, load(original.bytes().data() + offset, word.size()),
                      load(copy + offset, word.size())};
    if (patch.before != patch.after && has_landed(patch.at)) patches_.push_back(patch);
  }
  if (kept_some) std::ranges::sort(patches_, {}, &Patch::at);
  landed_ = std::move(landed);
  return true;
}

bool PostCopy::download(Array& array, Replica& source, size_t offset, Range into) {
  os::check(open_batches_ > 0, "an array with a hook is downloaded within a batch");
  if (!landed_ && !land(array, source)) return false;
  source.buffer.deliver(offset, landed_.bytes().data() + array.bytes.begin % os::page_size() + offset, into);
  return true;
}

// A word in which the program changed any byte that the hook did is all the program's: half of one pointer and
// half of another would be neither.
void PostCopy::copy_unpatched(Range words, Range into) const {
  memcpy(into.data(), words.data(), words.size());
  const Patch* patch = std::ranges::lower_bound(patches_, words.begin, {}, &Patch::at);
  for (; patch != patches_.end() && patch->at < words.end; ++patch) {
    const size_t size = word_at(patch->at, words).size();
    char* const place = into.data() + (patch->at - words.begin);
    const uint64_t now = load(place, size);
    const uint64_t patched = nonzero_bytes(patch->before ^ patch->after);
    const uint64_t restored = (now & ~patched) | (patch->before & patched);
    if (((now ^ patch->after) & patched) == 0) memcpy(place, &restored, size);
  }
}

void PostCopy::end_batch(Array& array) {
  if (open_batches_ == 1 && landed_) {
    to_host(array, array.pages(), Access::read);
    landed_ = {};
  }
  --open_batches_;
}

}  // namespace gpuvm::linked
