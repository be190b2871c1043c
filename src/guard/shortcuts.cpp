// The instruction has two bytes, and a jump of that size reaches only 127. So it jumps into the unused operand
// of a long NOP nearby, which stays one, and from there to a thunk in the unused end of the code's last page.
#include "guard/shortcuts.h"

#include <linux/futex.h>
#include <sys/mman.h>

#include <bit>
#include <cstring>

#include "guard/readable.h"
#include "memory/page_set.h"
#include "os/mappings.h"
#include "os/objects.h"
#include "os/syscall.h"

extern "C" [[gnu::visibility("hidden")]] const char gpuvm_shortcut[];

namespace gpuvm::guard {
namespace {

constexpr uint8_t short_jump = 0xeb, long_jump = 0xe9;
constexpr size_t long_jump_bytes = 5;

struct [[gnu::packed]] Thunk {
  uint8_t load_rcx[3]{0x48, 0x8d, 0x0d};  // lea
  int32_t to_return_address = 0;
  uint8_t load_r11[7]{0x4c, 0x8d, 0x1d, 14, 0, 0, 0};  // lea, of `trapped`
  uint8_t jump_through[6]{0xff, 0x25, 0, 0, 0, 0};
  const void* shortcut = gpuvm_shortcut;
  uint8_t trapped[3]{0x0f, 0x05, long_jump};
  int32_t back = 0;
};

// From the end of the four bytes at `field`.
int32_t distance(Address field, Address target) {
  return static_cast<int32_t>(target - (field + sizeof(int32_t)));
}

// The two changes of protection also make every processor see the new code.
template <class Write>
bool rewrite(Address place, Write write) {
  const Range pages = Range{place, place + 1}.outer(page_bytes);
  if (os::least_protection(pages) != os::Protection::read) return false;  // the program may patch it too
  if (os::sys(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_WRITE | PROT_EXEC) != 0) return false;
  write(reinterpret_cast<char*>(place));
  os::sys(SYS_mprotect, pages.begin, pages.size(), PROT_READ | PROT_EXEC);
  return true;
}

// Other threads may be running the code, so it changes in one store.
bool is_atomic(Address place, size_t bytes) {
  constexpr size_t cache_line = 64;
  return place % cache_line + bytes <= cache_line;
}

template <class Value>
bool store(Address place, Value value) {
  return rewrite(place, [&](char* bytes) {
    asm volatile("mov %1, (%0)" : : "r"(bytes), "r"(value) : "memory");
  });
}

Address free_thunk(Range code) {
  for (Address place = align_up(code.end, 16); place + sizeof(Thunk) <= align_up(code.end, page_bytes);
       place += sizeof(Thunk))
    if (reinterpret_cast<const Thunk*>(place)->shortcut != gpuvm_shortcut) return place;
  return 0;
}

constexpr uint64_t nop_of_8 = 0x84'1f0f, nop_of_7 = 0x80'1f0f, seven_bytes = UINT64_MAX >> 8;

uint64_t word_at(Address place) {
  uint64_t word = 0;
  memcpy(&word, reinterpret_cast<const void*>(place), sizeof word);
  return word;
}

Address find_nop(Range reach) {
  for (Address place = reach.begin; place + sizeof(uint64_t) <= reach.end; ++place)
    if ((word_at(place) == nop_of_8 || (word_at(place) & seven_bytes) == nop_of_7) &&
        is_atomic(place, sizeof(uint64_t)))
      return place;
  return 0;
}

// Returns where the jump is, or 0. The shorter NOP has no room in its operand, and becomes a jump over the
// jump.
Address hide_jump(Address nop, Address thunk) {
  const uint64_t word = word_at(nop);
  const size_t offset = word == nop_of_8 ? 3 : 2;
  const uint64_t jump = long_jump | uint64_t{static_cast<uint32_t>(distance(nop + offset + 1, thunk))} << 8;
  const uint64_t rest = word == nop_of_8 ? word : (word & ~seven_bytes) | short_jump | long_jump_bytes << 8;
  return store(nop, rest | jump << 8 * offset) ? nop + offset : 0;
}

void add_shortcut(Address instruction) {
  const os::Object object = os::object_at(instruction);
  const Elf64_Phdr* const segment = object.segment_at(instruction);
  if (!segment || segment->p_flags != (PF_R | PF_X) || segment->p_memsz > INT32_MAX) return;
  const Range code = object.range_of(*segment);
  const Address after = instruction + os::syscall_bytes, place = free_thunk(code);
  const Address nop = find_nop(Range{after - 130, after + 132}.clip(code));
  if (!place || !nop || !is_atomic(instruction, os::syscall_bytes) ||
      *reinterpret_cast<const uint8_t*>(instruction) == short_jump)
    return;
  Thunk thunk;
  thunk.to_return_address = distance(place + offsetof(Thunk, to_return_address), after);
  thunk.back = distance(place + offsetof(Thunk, back), after);
  if (!rewrite(place, [&](char* bytes) { memcpy(bytes, &thunk, sizeof thunk); })) return;
  if (const Address jump = hide_jump(nop, place))
    store(instruction, static_cast<uint16_t>(short_jump | static_cast<uint8_t>(jump - after) << 8));
}

// As in shortcut.S.
bool needs_no_guard(long number, Address second_argument) {
  const int operation = static_cast<int>(second_argument) & FUTEX_CMD_MASK;
  if (number == SYS_futex)
    return operation == FUTEX_WAIT || operation == FUTEX_WAKE || operation == FUTEX_WAIT_BITSET;
  return number == SYS_sched_yield || number == SYS_getpid || number == SYS_gettid || number == SYS_getppid;
}

}  // namespace

void note_trap(Address instruction, long number, Address second_argument, Address stack_pointer) {
  constexpr uint32_t often = 128;
  static constinit std::array<std::atomic<uint32_t>, 1021> traps{};  // instructions may share a count
  static constinit std::atomic<bool> is_rewriting = false;
  // The shortcut needs a little stack, which a goroutine may not have.
  if (!needs_no_guard(number, second_argument) || !is_on_own_stack({stack_pointer, stack_pointer + 1})) return;
  std::atomic<uint32_t>& count = traps[instruction % traps.size()];
  // One that has no shortcut is tried again ever more rarely.
  if (const uint32_t seen = ++count; seen < often || !std::has_single_bit(seen) || is_rewriting.exchange(true))
    return;
  add_shortcut(instruction);
  is_rewriting = false;
}

}  // namespace gpuvm::guard
