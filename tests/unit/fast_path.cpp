#include "linked/fast_path.h"

#include <gtest/gtest.h>

namespace gpuvm::linked {
namespace {

// Only counts positions.
struct Counting final : Device {
  CopyQueue* create_copy_queue() override { return nullptr; }
  Buffer* allocate(size_t) override { return nullptr; }
  void* pin(Range) override { return nullptr; }
  void unpin(void*) override {}
  QueuePosition position() override { return ++latest; }
  bool fence_at(QueuePosition, FenceRef&) override { return true; }

  std::atomic<QueuePosition> latest = 0;
};

// Another thread that locks the array and unlocks it again, at chosen instructions of this one.
struct Intruder {
  FastPath& fast_path;
  FastPath::Uses& kept;  // while the path is closed
  unsigned closes_at, opens_at;
  unsigned instruction = 0;

  void step() {
    if (instruction == closes_at) kept = fast_path.close().value_or(kept);
    if (instruction++ == opens_at) fast_path.open(kept, Access::write);
  }
};

Intruder* intruder = nullptr;

[[gnu::noinline]] void trap_at_each_instruction(bool on) {
  constexpr uint64_t trap_flag = 0x100;
  __builtin_ia32_writeeflags_u64(on ? __builtin_ia32_readeflags_u64() | trap_flag
                                    : __builtin_ia32_readeflags_u64() & ~trap_flag);
}

// A lost position would let a fault fetch the array before its kernel has run.
TEST(fast_path, keeps_the_position_of_a_use_that_ends_while_it_is_closed_and_opened_again) {
  Counting device;
  FastPath fast_path;
  FastPath::Uses kept{};
  signal(SIGTRAP, [](int) { intruder->step(); });
  unsigned instructions = 1;
  for (unsigned opens_at = 0; opens_at < instructions; opens_at += 2) {
    for (unsigned closes_at = 0; closes_at <= opens_at; closes_at += 8) {
      fast_path.open(kept, Access::write);
      ASSERT_TRUE(fast_path.begin(0, Access::write));
      Intruder other{fast_path, kept, closes_at, opens_at};
      intruder = &other;
      trap_at_each_instruction(true);
      const bool ended = fast_path.end(0, device).has_value();
      trap_at_each_instruction(false);
      intruder = nullptr;
      if (opens_at == 0) instructions = other.instruction;
      kept = fast_path.close().value_or(kept);
      ASSERT_TRUE(!ended || kept.last_write == device.latest) << closes_at << " and " << opens_at;
    }
  }
  EXPECT_GT(instructions, 20U);
}

}  // namespace
}  // namespace gpuvm::linked
