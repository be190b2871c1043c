// The unwinder against libc's backtrace, and on stacks that would crash that.
#include "os/unwinder.h"

#include <alloca.h>
#include <execinfo.h>
#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <vector>

#include "os/pages.h"

namespace gpuvm {
namespace {

std::vector<Address> callers_of(os::Registers registers) {
  std::vector<Address> addresses;
  os::StackReader reader(address_of(__builtin_frame_address(0)));
  while (addresses.size() < 200 &&
         os::step_to_caller(registers, os::wait_for_object_at(registers.instruction()), reader) &&
         registers.instruction())
    addresses.push_back(registers.instruction());
  return addresses;
}

int comparisons = 0;

[[gnu::noinline]] void compare_with_libc() {
  const os::Registers registers = os::Registers::here();
  const std::vector<Address> found = callers_of(registers);
  std::array<Address, 200> expected{};
  const int depth = backtrace(reinterpret_cast<void**>(expected.data()), expected.size());
  // It begins with this function, and perhaps a sanitizer's wrapper.
  const Address* const first =
      std::find(expected.data(), expected.data() + depth, address_of(__builtin_return_address(0)));
  EXPECT_EQ(found, std::vector(first, std::as_const(expected).data() + depth));
  EXPECT_GT(found.size(), 5);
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
    EXPECT_TRUE(callers_of(registers).empty()) << nowhere;
  }
  os::unmap(closed);
}

}  // namespace
}  // namespace gpuvm
