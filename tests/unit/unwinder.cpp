// The unwinder against libc's backtrace, and on stacks that would crash that.
#include "os/unwinder.h"

#include <alloca.h>
#include <execinfo.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>

#include "os/pages.h"

namespace gpuvm {
namespace {

// Nothing here allocates, since a signal handler calls it too. Zeroes follow the last address.
using Addresses = std::array<Address, 200>;

Addresses callers_of(os::Registers registers) {
  Addresses addresses{};
  os::StackReader reader(address_of(__builtin_frame_address(0)));
  for (Address& address : addresses)
    if (!os::step_to_caller(registers, os::wait_for_object_at(registers.instruction()), reader) ||
        !(address = registers.instruction()))
      break;
  return addresses;
}

int comparisons = 0;

[[gnu::noinline]] void compare_with_libc() {
  const os::Registers registers = os::Registers::here();
  const Addresses found = callers_of(registers);
  Addresses by_libc{}, expected{};
  backtrace(reinterpret_cast<void**>(by_libc.data()), by_libc.size());
  // It begins with this function, and perhaps a sanitizer's wrapper.
  std::copy(std::ranges::find(by_libc, address_of(__builtin_return_address(0))), by_libc.end(),
            expected.begin());
  EXPECT_EQ(found, expected);
  EXPECT_NE(found[5], 0);
  ++comparisons;
}

[[gnu::noinline]] void with_odd_frame(size_t bytes) {
  alignas(256) volatile char aligned[256] = {};
  static_cast<volatile char*>(alloca(bytes))[0] = aligned[0];
  compare_with_libc();
  aligned[1] = 1;
}

TEST(unwinder, finds_what_libc_finds) {
  comparisons = 0;
  compare_with_libc();
  const volatile size_t bytes = 100'000;
  with_odd_frame(bytes);
  int pair[] = {2, 1};
  qsort(pair, 2, sizeof(int), [](const void*, const void*) { return with_odd_frame(64), 0; });
  const auto before = signal(SIGUSR1, [](int) { with_odd_frame(64); });
  raise(SIGUSR1);
  signal(SIGUSR1, before);
  EXPECT_GE(comparisons, 4);
}

TEST(unwinder, reads_no_memory_that_is_not_there) {
  const Range closed = Range::of(os::map(2 * os::page_size()), 2 * os::page_size());
  ASSERT_TRUE(os::protect(closed, os::Protection::none));
  os::Registers registers = os::Registers::here();
  for (const Address nowhere :
       {closed.begin, Address{0}, Address{16}, Address{3}, Address{1} << 60, ~Address{7}}) {
    std::fill_n(registers.values.begin(), os::instruction_register, nowhere);
    EXPECT_EQ(callers_of(registers)[0], 0) << nowhere;
  }
  os::unmap(closed);
}

}  // namespace
}  // namespace gpuvm
