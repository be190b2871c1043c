#include "os/pages.h"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cstring>
#include <thread>
#include <vector>

#include "os/objects.h"

namespace gpuvm::os {
namespace {

// Only Linux orders the two, as it hands the same addresses out again, and ThreadSanitizer must know that.
void run_in_turn(void (*first)(), void (*second)()) {
  std::atomic<bool> done = false;
  const std::jthread other([&] {
    first();
    done.store(true, std::memory_order_relaxed);
  });
  while (!done.load(std::memory_order_relaxed)) std::this_thread::yield();
  second();
}

// Page by page, so that every hole is filled in which a library could lie.
void use_pages() {
  std::vector<char*> pages(4096);
  for (char*& page : pages) {
    page = static_cast<char*>(map(page_size()));
    ASSERT_EQ(*page, 0);
    memset(page, 1, page_size());
  }
  for (char* page : pages) unmap(Range::of(page, page_size()));
}

void count_definition(const Object& object, int& count) {
  const Elf64_Sym* symbol = object.symbols().find("ns_get16");
  count += symbol && defines_function(*symbol);
}

void use_listed_library() {
  void* library = dlopen("libresolv.so.2", RTLD_NOW);
  ASSERT_TRUE(library);
  int count = 0;
  for_each_object([&](const Object& object) { count_definition(object, count); });
  EXPECT_EQ(count, 1);
  dlclose(library);
}

void use_found_library() {
  void* library = dlopen("libresolv.so.2", RTLD_NOW);
  ASSERT_TRUE(library);
  int count = 0;
  count_definition(wait_for_object_at(address_of(dlsym(library, "ns_get16"))), count);
  EXPECT_EQ(count, 1);
  dlclose(library);
}

TEST(Addresses, PassFromPagesToPages) { run_in_turn(use_pages, use_pages); }
TEST(Addresses, PassFromPagesToAListedLibrary) { run_in_turn(use_pages, use_listed_library); }
TEST(Addresses, PassFromPagesToAFoundLibrary) { run_in_turn(use_pages, use_found_library); }
TEST(Addresses, PassFromALibraryToPages) { run_in_turn(use_listed_library, use_pages); }

}  // namespace
}  // namespace gpuvm::os
