// Habits that a report has to describe truly. The argument names one, and the lines that matter print
// themselves.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <semaphore>
#include <string>

#include "support/device.h"

using namespace support;

extern "C" void __register_frame(void* table);  // NOLINT(bugprone-reserved-identifier): libgcc's

// It keeps a number where its description of its frame says that the return address is, as BLAS kernels do.
extern "C" Word read_with_wrong_frame(const Word* word);
asm(".text; .type read_with_wrong_frame, @function; read_with_wrong_frame: .cfi_startproc;"
    "push $16; mov (%rdi), %eax; pop %rdi; ret;"
    ".cfi_endproc; .size read_with_wrong_frame, . - read_with_wrong_frame");

namespace {

constexpr size_t bytes = 4 * MiB;
constexpr int rounds = 10;
Device device;
cl_mem buffer;

#define LINE(name, statement) (printf("%s %d\n", name, __LINE__), statement)
#define COPY(call, words) \
  REQUIRE_CL(call(device.queue, buffer, CL_TRUE, 0, (words).size_bytes(), (words).data(), 0, nullptr, nullptr))

[[gnu::noinline]] void send(Words words) { COPY(clEnqueueWriteBuffer, words); }
[[gnu::noinline]] void get(Words words) { COPY(clEnqueueReadBuffer, words); }
Words new_words() { return fill(heap_words(bytes), 1); }
Word& middle(Words words) { return words[words.size() / 2]; }

// The calls differ only far from the transfer, and their frames lie at the same addresses.
[[gnu::noinline]] void through_two(Words words) { send(words); }
void helper() {
  const Words weights = new_words(), input = new_words();
  for (int round = 0; round < rounds; ++round) {
    LINE("weights", through_two(weights));
    fill(input, round);
    LINE("input", through_two(input));
  }
}

void touches() {
  const Words copied = new_words(), saved = new_words(), summed = new_words(), changed = new_words();
  const Words copy = new_words();
  const int file = memfd_create("saved", 0);
  for (int round = 0; round < rounds; ++round) {
    device.fill(buffer, round);
    LINE("copied", get(copied));
    if (round == 0) REQUIRE(holds(copied, round));
    LINE("copied touch", memcpy(copy.data(), copied.data(), bytes));
    LINE("saved", get(saved));
    REQUIRE(LINE("saved touch", pwrite(file, saved.data(), bytes, 0)) == bytes);
    LINE("summed", get(summed));
    REQUIRE(read_with_wrong_frame(&middle(summed)) == pattern(summed.size() / 2, round));
    LINE("changed touch", middle(changed) = round);
    LINE("changed", send(changed));
    REQUIRE(holds(copy, round));
  }
}

// Once a JIT has registered a frame, libgcc's unwinder locks and allocates, which a fault's handler must not.
void registers_frames() {
  // A CIE, an FDE for 16 bytes at 0x10000, and the end.
  alignas(8) static uint32_t table[] = {12, 0, 0x7801'0001, 16, 20, 20, 0x10000, 0, 16, 0, 0};
  const Words words = new_words();
  device.fill(buffer, 2);
  LINE("result", get(words));
  __register_frame(table);
  const size_t in_use = mallinfo2().uordblks;
  REQUIRE(*static_cast<volatile Word*>(&middle(words)) == pattern(words.size() / 2, 2));
  REQUIRE(mallinfo2().uordblks == in_use);
}

void halves() {
  const Words all = new_words(), first = all.first(all.size() / 2), second = all.last(all.size() / 2);
  send(all);
  for (int round = 0; round < rounds; ++round) {
    device.fill(buffer, round);
    LINE("read", get(first));
    LINE("unread", get(second));
    REQUIRE(holds(first, round));
  }
}

void other_memory() {
  const int file = memfd_create("array", 0);
  REQUIRE(ftruncate(file, bytes) == 0);
  const auto words_at = [](void* memory, size_t size) { return Words(static_cast<Word*>(memory), size / 4); };
  LINE("file", send(words_at(mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file, 0), bytes)));
  cl_mem pinned = device.buffer(bytes, CL_MEM_ALLOC_HOST_PTR);
  void* view =
      create(clEnqueueMapBuffer, device.queue, pinned, CL_TRUE, CL_MAP_WRITE, 0, bytes, 0, nullptr, nullptr);
  LINE("pinned", send(words_at(view, bytes)));
  std::array<Word, 64 * KiB> local{};
  LINE("stack", send(local));
}

void maps() {
  for (int round = 0; round < rounds; ++round) {
    device.fill(buffer, round);
    REQUIRE(device.holds(buffer, round));
  }
}

void svm() {
  void* shared = clSVMAlloc(device.context, CL_MEM_READ_WRITE, bytes, 0);
  const Words words = new_words(), back = heap_words(bytes);
  for (int round = 0; round < rounds; ++round)
    REQUIRE_CL(clEnqueueSVMMemcpy(device.queue, CL_TRUE, shared, words.data(), bytes, 0, nullptr, nullptr));
  REQUIRE_CL(clEnqueueSVMMemcpy(device.queue, CL_TRUE, back.data(), shared, bytes, 0, nullptr, nullptr));
  REQUIRE(holds(back, 1));
}

// Nothing is ever changed or read.
template <void (*between)()>
void interrupted() {
  const Words weights = new_words(), result = new_words();
  for (int round = 0; round < rounds; ++round) {
    LINE("weights", send(weights));
    LINE("result", get(result));
    between();
  }
}

void start_a_child() {
  if (LINE("cause", fork()) == 0) _exit(0);
  wait(nullptr);
}

void call_back() {
  cl_event marker = nullptr;
  REQUIRE_CL(clEnqueueMarkerWithWaitList(device.queue, 0, nullptr, &marker));
  static std::binary_semaphore called(0);
  REQUIRE_CL(clSetEventCallback(
      marker, CL_COMPLETE, [](cl_event, cl_int, void*) { called.release(); }, nullptr));
  device.finish();
  called.acquire();
}

void use_more_arrays() {
  static const std::array more{new_words(), new_words()};
  for (const Words words : more) send(words);
}

}  // namespace

int main(int count, char** words) {
  REQUIRE(count == 2);
  const std::map<std::string, void (*)()> habits{{"helper", helper},
                                                 {"touches", touches},
                                                 {"registers_frames", registers_frames},
                                                 {"halves", halves},
                                                 {"other_memory", other_memory},
                                                 {"maps", maps},
                                                 {"svm", svm},
                                                 {"forks", interrupted<start_a_child>},
                                                 {"evicts", interrupted<use_more_arrays>},
                                                 {"calls_back", interrupted<call_back>},
                                                 {"no_kernel", [] {}},
                                                 {"only_kernels", [] { device.fill(buffer, 1); }}};
  device = Device::open();
  buffer = device.buffer(bytes);
  habits.at(words[1])();
  device.finish();
}
