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

inline Range page_at(Address any_byte) { return Range{any_byte, any_byte + 1}.outer(page_size()); }

// Zeroed private memory, or null.
void* map(size_t bytes);

// The first `bytes` of an existing file, shared and writable, or null.
void* map_file(const char* path, size_t bytes);

void unmap(Range pages);

// Asks for huge pages where the system has them. A hint.
void prefer_huge_pages(Range pages);

// May have changed a part of the range when it fails.
[[nodiscard]] bool protect(Range pages, Protection protection);

// Gives the mapping at this writable page an identity in Linux, without which its pieces would never
// merge again after a move. Changes no byte.
void populate(Address page);

// Fewer pages may lie in one mapping, or fit in the address space.
enum class MoveError : uint8_t { none, try_fewer, refused };

struct Moved {
  Range pages;
  MoveError error;
};

// Moves the pages to a new address, leaving an empty mapping with the same protection behind.
Moved move_aside(Range pages);

// Puts pages from move_aside, with the protection that they have now, in the place of `destination` in one
// step.
[[nodiscard]] bool move_back(Range aside, Range destination);

// Linux's limit on the mappings of a process.
size_t max_mappings();

}  // namespace gpuvm::os
