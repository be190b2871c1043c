// The steps that the cases of the linked API are made of. Any error ends the process.
//
//   CASE(results, stay_on_the_device) {
//     start();
//     const Words words = linked(aligned_words(1 * MiB), 1);
//     stir(words);
//     REQUIRE_THAT(Counters::now().downloaded, ==, 0);
//     REQUIRE(holds(words, 1, 1));
//   }
#pragma once

#include <gpuvm.h>

#include <vector>

#include "api/back_end.h"
#include "support/harness/case.h"

#define REQUIRE_OK(call) REQUIRE_THAT(api_test::explained(call), ==, 0)

// The call fails with this code, and its detail has these words.
#define REQUIRE_ERROR(call, code, words)  \
  do {                                    \
    REQUIRE_THAT(call, ==, code);         \
    REQUIRE(api_test::detail_has(words)); \
  } while (false)

namespace api_test {

constexpr size_t block = 64 * KiB;  // what one stray touch moves
constexpr unsigned all_devices = GPUVM_ALL_DEVICES;
constexpr int managed = GPUVM_ON_HOST | GPUVM_MANAGED;

int explained(int result);
bool detail_has(const char* words);

const BackEnd& back_end();

// Returns the handles for gpuvm_init, which start() also calls.
void** open_devices(unsigned count, bool apart = false);
void start(unsigned devices = 1, int flags = 0, bool apart = false);
TestDevice& device(unsigned number = 0);

void set(int parameter, ptrdiff_t value);
ptrdiff_t get(int parameter);

template <class Value = unsigned long long>
Value figure(int parameter) {
  Value value{};
  REQUIRE_OK(gpuvm_stat(parameter, &value));
  return value;
}

// The trial of a pin moves a page each way, which would blur a count that must be exact.
inline void forbid_pins() { set(GPUVM_CTL_PIN_BUDGET, 0); }

Words aligned_words(size_t bytes);  // from gpuvm_alloc

// Links to a new buffer, or to none with GPUVM_MANAGED, and returns it.
void* add_link(Words words, int flags = GPUVM_ON_HOST, unsigned number = 0);

// Fills the words with a pattern and links them, on each device to a buffer of its own.
Words linked(Words words, Word seed, int flags = GPUVM_ON_HOST);

// A use of the whole array, or of a part, that is open while this lives.
class Use {
 public:
  Use(Words array, int usage, unsigned number = 0) : Use(array, array, usage, number) {}
  Use(Words array, Words part, int usage, unsigned number = 0);
  Use(const Use&) = delete;
  ~Use();

  void fill(Word seed) const { device(number_).fill(buffer_, extent_, seed); }
  void stir() const { device(number_).stir(buffer_, extent_); }
  void add(const Use& term) const { device(number_).add(buffer_, term.buffer_, extent_); }
  std::vector<Word> peek() const;

 private:
  Words part_;
  bool whole_;
  unsigned number_;
  Extent extent_;
  void* buffer_;
};

// One bracketed kernel each.
inline void stir(Words words, unsigned number = 0) { Use(words, GPUVM_READ_WRITE, number).stir(); }
inline void overwrite(Words words, Word seed, unsigned number = 0) {
  Use(words, GPUVM_WRITE_ONLY, number).fill(seed);
}
inline std::vector<Word> seen_by_kernel(Words words, unsigned number = 0) {
  return Use(words, GPUVM_READ_ONLY, number).peek();
}

// An access that the compiler cannot leave out.
inline Word touch(const Word& word) { return *static_cast<const volatile Word*>(&word); }

// Asks the kernel, without a fault.
bool is_readable(const void* address);
bool is_writable(void* address);

}  // namespace api_test
