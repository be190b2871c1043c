#include "api/scene.h"

#include <cstdio>
#include <cstring>

namespace api_test {
namespace {

const Suite suite(mode::opencl_remap | mode::opencl_stop | mode::opencl_dlopen | mode::cuda);

std::vector<TestDevice*> devices;
std::vector<void*> handles;

// The letter at this place of the permissions in /proc/self/maps.
char permission(const void* address, size_t place) {
  FILE* maps = fopen("/proc/self/maps", "r");
  REQUIRE(maps);
  void* begin = nullptr;
  void* end = nullptr;
  char letters[5] = {};
  while (fscanf(maps, "%p-%p %4s%*[^\n]", &begin, &end, letters) == 3 && end <= address) {
  }
  fclose(maps);
  return begin <= address && address < end ? letters[place] : '-';
}

}  // namespace

int explained(int result) {
  if (result) fprintf(stderr, "%s: %s\n", gpuvm_strerror(result), gpuvm_error_detail());
  return result;
}

bool detail_has(const char* words) {
  const bool found = strstr(gpuvm_error_detail(), words);
  if (!found) fprintf(stderr, "the detail is: %s\n", gpuvm_error_detail());
  return found;
}

const BackEnd& back_end() { return current_mode().is(mode::cuda) ? cuda_back_end : opencl_back_end; }

void** open_devices(unsigned count, bool apart) {
  while (devices.size() < count) {
    devices.push_back(back_end().open(devices.size(), apart));
    handles.push_back(devices.back()->handle());
  }
  return handles.data();
}

void start(unsigned count, int flags, bool apart) {
  REQUIRE_OK(gpuvm_init(count, open_devices(count, apart), back_end().flag | flags));
}

TestDevice& device(unsigned number) { return *devices.at(number); }

void set(int parameter, ptrdiff_t value) { REQUIRE_OK(gpuvm_ctl(parameter, nullptr, &value)); }

ptrdiff_t get(int parameter) {
  ptrdiff_t value = 0;
  REQUIRE_OK(gpuvm_ctl(parameter, &value, nullptr));
  return value;
}

Words aligned_words(size_t bytes) {
  auto* first = static_cast<Word*>(gpuvm_alloc(bytes));
  REQUIRE(first);
  return {first, words_in(bytes)};
}

void* add_link(Words words, int flags, unsigned number) {
  void* buffer = flags & GPUVM_MANAGED ? nullptr : device(number).buffer(words.size_bytes());
  REQUIRE_OK(gpuvm_link(words.data(), words.size_bytes(), number, buffer, flags));
  return buffer;
}

Words linked(Words words, Word seed, int flags) {
  fill(words, seed);
  for (unsigned number = 0; number < devices.size(); ++number) add_link(words, flags, number);
  return words;
}

Use::Use(Words array, Words part, int usage, unsigned number)
    : part_(part),
      whole_(part.size() == array.size()),
      number_(number),
      extent_{static_cast<size_t>(part.data() - array.data()), part.size()} {
  REQUIRE_OK(whole_ ? gpuvm_kernel_begin(part.data(), number, usage)
                    : gpuvm_kernel_begin_range(part.data(), part.size_bytes(), number, usage));
  buffer_ = gpuvm_xlate(part.data(), number);
  REQUIRE(buffer_);
}

Use::~Use() {
  REQUIRE_OK(whole_ ? gpuvm_kernel_end(part_.data(), number_)
                    : gpuvm_kernel_end_range(part_.data(), part_.size_bytes(), number_));
}

std::vector<Word> Use::peek() const {
  std::vector<Word> words(extent_.count);
  device(number_).peek(buffer_, extent_.first, words);
  return words;
}

bool is_readable(const void* address) { return permission(address, 0) == 'r'; }
bool is_writable(void* address) { return permission(address, 1) == 'w'; }

}  // namespace api_test
