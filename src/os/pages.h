// Every operation on pages. Ranges are page-aligned unless a comment says otherwise.
#pragma once

#include <sys/mman.h>

#include <optional>

#include "os/range.h"

namespace gpuvm::os {

// Ordered: each allows what the one before allows.
enum class Protection : uint8_t { none, read, read_write };

size_t page_size();
inline constexpr size_t huge_page_size = 2 * MiB;

// The largest kind of page that so many bytes can fill.
inline size_t page_size_for(size_t bytes) { return bytes >= huge_page_size ? huge_page_size : page_size(); }

inline Range page_at(Address any_byte) { return Range{any_byte, any_byte + 1}.outer(page_size()); }

// One of some pages that are spread evenly over the range.
inline Range sample_page(Range pages, size_t sample, size_t samples) {
  return page_at(pages.begin + pages.size() / (2 * samples) * (2 * sample + 1));
}

// Zeroed private memory, or null.
void* map(size_t bytes);

// Likewise, starting at a multiple of the alignment, and with an identity (see `populate`). Empty on failure.
Range map_aligned(size_t alignment, size_t bytes);

// The first `bytes` of an existing file, shared and writable, or null.
void* map_file(const char* path, size_t bytes);

void unmap(Range pages);

// Puts an empty private mapping in their place.
[[nodiscard]] bool replace(Range pages, Protection protection);

// Gives private pages back to Linux, so that they read as zeroes. False if it refuses.
bool discard(Range pages);

// Asks for huge pages where the system has them. A hint.
void prefer_huge_pages(Range pages);

// May have changed a part of the range when it fails.
[[nodiscard]] bool protect(Range pages, Protection protection);

// Faults writable pages in, and changes no byte. That also gives their mapping an identity in Linux, without
// which its pieces would never merge again after a move.
void populate(Range pages);

bool is_page_readable(Address page);

// Reads memory that may not be there.
[[nodiscard]] bool peek(Address address, uint64_t& word);

// How many of the pages are in memory, judging by a few of them.
enum class Resident : uint8_t { none, some, all };
Resident resident(Range pages);

// Fewer pages may lie in one mapping, or fit in the address space.
enum class MoveError : uint8_t { none, try_fewer, refused };

struct Moved {
  Range pages;
  MoveError error;
};

// Moves the pages to a new address, leaving an empty mapping with the same protection behind. Huge pages stay
// whole.
Moved move_aside(Range pages);

// Puts pages from move_aside, with the protection that they have now, in the place of `destination` in one
// step.
[[nodiscard]] bool move_back(Range aside, Range destination);
[[nodiscard]] bool move_back_and_keep(Range aside, Range destination);  // an empty mapping at `aside`

// Linux's limit on the mappings of a process.
size_t max_mappings();

}  // namespace gpuvm::os
