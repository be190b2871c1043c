#include "os/instructions.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <vector>

namespace gpuvm::os {
namespace {

using Machine = std::vector<uint8_t>;

Machine between_nops(size_t before, const Machine& middle, size_t after) {
  Machine code(before, 0x90);
  code.insert(code.end(), middle.begin(), middle.end());
  code.insert(code.end(), after, 0x90);
  return code;
}

// Each holds the bytes of a system call.
const std::vector<Machine>& lookalikes() {
  static const std::vector<Machine> all = {
      {0xe8, 0x0f, 0x05, 0, 0},                          // call
      {0x0f, 0x84, 0xcd, 0x80, 0, 0},                    // je
      {0x48, 0xb8, 1, 2, 3, 4, 0x0f, 0x05, 7, 8},        // movabs $, %rax
      {0x48, 0xb8, 39, 0, 0, 0, 0x0f, 0x05, 0, 0},       // the same, like the load of a number
      {0xa1, 1, 2, 3, 4, 0x0f, 0x05, 7, 8},              // movabs address, %eax
      {0x66, 0xc7, 0x00, 0x0f, 0x05},                    // movw $, (%rax)
      {0x48, 0x8d, 0x05, 0x0f, 0x05, 0, 0},              // lea (%rip)
      {0x8b, 0x04, 0x25, 0x0f, 0x05, 0, 0},              // mov address, %eax
      {0xf6, 0x47, 0x0f, 0x05},                          // testb
      {0xf7, 0x5c, 0x0f, 0x05},                          // negl
      {0x66, 0x0f, 0x3a, 0x0f, 0x05, 1, 2, 3, 4, 5},     // palignr
      {0xc5, 0xfd, 0x70, 0x0f, 0x05},                    // vpshufd
      {0xc4, 0xe3, 0x7d, 0x0f, 0xcd, 0x80},              // vpalignr
      {0x62, 0xf1, 0x7c, 0x48, 0x10, 0x44, 0x0f, 0x05},  // vmovups
      {0x8f, 0xe8, 0x78, 0xc2, 0x0f, 0x05},              // vprotd
  };
  return all;
}

TEST(Instructions, HaveTheirLengths) {
  for (const Machine& code : lookalikes())
    EXPECT_EQ(instruction_length(between_nops(0, code, 16)), code.size());
}

TEST(Instructions, OperandsAreNoSystemCalls) {
  for (const Machine& code : lookalikes())
    for (const size_t before : {0, 1000}) EXPECT_FALSE(holds_system_call(between_nops(before, code, 20)));
}

TEST(Instructions, SystemCallIsFoundAtEveryPlace) {
  for (const Machine& call : {Machine{0x0f, 0x05}, Machine{0xcd, 0x80}, Machine{0x48, 0x0f, 0x05}})
    for (size_t before = 0; before < 300; ++before)
      for (const size_t after : {0, 1, 40}) EXPECT_TRUE(holds_system_call(between_nops(before, call, after)));
}

TEST(Instructions, SystemCallIsFoundAfterLookalikesAndData) {
  for (Machine code : lookalikes()) {
    code.insert(code.end(), {0x0f, 0x05});
    EXPECT_TRUE(holds_system_call(code));
  }
  EXPECT_TRUE(holds_system_call(Machine{0x48, 0xb8, 0xb8, 39, 0, 0, 0, 0x0f, 0x05, 0xc3}));
}

TEST(Instructions, TablesAreNoCode) {
  Machine table{0x06, 0x90, 0x27, 0x90, 0xea, 0xd6, 0x90, 0x0f, 0x05};
  EXPECT_FALSE(holds_system_call(table));
  table.insert(table.end(), {0xb8, 39, 0, 0, 0, 0x0f, 0x05});
  EXPECT_TRUE(holds_system_call(table));
}

TEST(Instructions, UnfinishedCodeIsNotOverrun) {
  for (const Machine& code : {Machine{}, Machine{0x0f}, Machine{0x66, 0x66}, Machine{0xe8, 0x0f, 0x05}})
    EXPECT_FALSE(holds_system_call(code));
}

Object object_with(const char* function) {
  return wait_for_object_at(address_of(dlsym(RTLD_DEFAULT, function)));
}

TEST(Instructions, ObjectsAreToldApart) {
  EXPECT_TRUE(makes_system_calls(object_with("gnu_get_libc_version")));
  EXPECT_TRUE(makes_system_calls(object_at(reinterpret_cast<Address>(&makes_system_calls))));
  const Object library = object_with("_ZSt9terminatev");
  ASSERT_TRUE(library.is_library());
  EXPECT_FALSE(makes_system_calls(library));
}

TEST(Instructions, ObjectIsSearchedWithoutItsFile) {
  Object libc = object_with("gnu_get_libc_version");
  for (const char* name : {"/no/such/file", object_with("_ZSt9terminatev").name}) {
    libc.name = name;
    EXPECT_TRUE(makes_system_calls(libc));
  }
}

}  // namespace
}  // namespace gpuvm::os
