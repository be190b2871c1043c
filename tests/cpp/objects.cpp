#include "support/device.h"
// gpuvm.hpp follows OpenCL's header.
#include <cstring>

#include "rig/scene.h"

using namespace support;

namespace {

constexpr size_t bytes = 256 * KiB, count = words_in(bytes);

// The kernels see the cells as words. On the host, `next` points to the cell that `value` picks.
struct Cell {
  Word value, spare;
  const Cell* next;
};

struct Plain {
  Word value;
};

struct Pair {
  Array left = patterned(bytes, 1), right = patterned(bytes, 2);
};

unsigned plain_copies = 0;

template <class T>
void stir_as_words(Queue queue, gpuvm::Link<T>& link) {
  const gpuvm::Use use(queue, update(link));
  rig().stir(queue, words_in(link.size() * sizeof(T)), use.buffer(), use.buffer());
}

bool is_linked(const void* address) { return gpuvm_prefetch(const_cast<void*>(address), 1, 0) == 0; }

template <class Link>
concept Updatable = requires(Link& link) {
  gpuvm::update(link);
};

static_assert(Updatable<Array> && !Updatable<const Array> && !Updatable<gpuvm::Link<const Word>>);
static_assert(std::is_nothrow_move_constructible_v<Array> && !std::is_copy_constructible_v<Array>);
static_assert(!std::is_copy_constructible_v<gpuvm::Use<Word>> && std::ranges::contiguous_range<Array>);

}  // namespace

template <>
struct gpuvm::CopyToHost<Cell> {
  static Event copy_async(const Link<Cell>& cells) { return cells.fetch_async(); }
  static void post_copy(std::span<Cell> copy, const Cell* home) noexcept {
    for (Cell& cell : copy) cell.next = home + cell.value % copy.size();
  }
};

template <>
struct gpuvm::CopyToHost<Plain> {
  static Event copy_async(const Link<Plain>& elements) { return ++plain_copies, elements.fetch_async(); }
};

template <>
struct gpuvm::CopyToHost<Pair> {
  static Event copy_async(const Pair& pair) { return copy_to_host(pair.left) + copy_to_host(pair.right); }
};

CASE(runtime, reports_failures_as_exceptions, .modes = mode::opencl, .calls_init = true) {
  REQUIRE_THAT(error_of([] { Array too_early(count); }), ==, GPUVM_EARG);
  REQUIRE_THAT(error_of([] { gpuvm::Runtime::opencl({nullptr}); }), ==, GPUVM_ENULL);
  const auto runtime = gpuvm::Runtime::opencl(rig().main_queues);
  REQUIRE_THAT(error_of([] { gpuvm::Runtime::opencl(rig().main_queues); }), ==, GPUVM_ETWICE);
  REQUIRE(strstr(gpuvm::Error(GPUVM_ETWICE).what(), "allowed only once: gpuvm_init has succeeded"));

  Array words = patterned(bytes, 1);
  stir(runtime.queue(1), words);
  REQUIRE(holds(words, 1, 1));
  REQUIRE_THAT(runtime.count(GPUVM_STAT_DOWNLOAD_BYTES), ==, bytes);
  REQUIRE_THAT(error_of([&] { runtime.count(GPUVM_STAT_NDEVS); }), ==, GPUVM_EARG);
}

CASE(arrays, move_and_end_with_no_copy) {
  const Word* address = nullptr;
  {
    Array first = patterned(bytes, 1), second(64);
    const Word* replaced = second.data();
    stir(rig().new_queue(), first);
    address = first.data();
    second = std::move(first);
    REQUIRE(second.data() == address && second.size() == count);
    REQUIRE(is_linked(address) && !is_linked(replaced));
  }
  REQUIRE(!is_linked(address));
  REQUIRE_THAT(Counters::now().downloaded, ==, 0);
}

// Its size is no multiple of a page's, and yet the end of the use does not wait.
CASE(vectors, have_no_edges_and_get_their_results_back) {
  const Queue queue = rig().new_queue();
  gpuvm::Vector<Word> words(count + Rig::group_size);
  fill(words, 1);
  {
    gpuvm::Link link(words);
    const Gate open = rig().gate(queue);
    stir(queue, link);
    open();
  }
  REQUIRE(!is_linked(words.data()));
  REQUIRE(holds(words, 1, 1));
  REQUIRE_THAT(Counters::now().faults, ==, 0);
}

CASE(uses, end_when_an_exception_leaves) {
  const Queue queue = rig().new_queue(), other = rig().new_queue();
  Array words = patterned(bytes, 1), busy(count);
  const gpuvm::Use in_the_way(other, update(busy));
  const auto never = [](Word*, const Word*) { REQUIRE(false); };
  REQUIRE_THAT(error_of([&] { gpuvm::with(queue, never, update(words), read(busy)); }), ==, GPUVM_ESTATE);
  stir(other, words);
  REQUIRE(holds(words, 1, 1));
}

CASE(uses, an_array_may_be_both_output_and_input) {
  const Queue queue = rig().new_queue();
  Array words = patterned(bytes, 1);
  const auto kernel = [&](Word* out, const Word* in) { rig().stir(queue, count, out, const_cast<Word*>(in)); };
  gpuvm::with(queue, kernel, write(words), read(words));
  REQUIRE(holds(words, 1, 1));
  REQUIRE_THAT(Counters::now().uploaded, ==, bytes);
}

CASE(traits, post_copy_follows_asked_copies_and_faults) {
  const Queue queue = rig().new_queue();
  gpuvm::Array<Cell> cells(1024);
  for (size_t index = 0; index < cells.size(); ++index) cells[index].value = index;
  stir_as_words(queue, cells);
  gpuvm::copy_to_host(cells).wait();
  REQUIRE(cells[5].next == &cells[stirred(5)]);
  REQUIRE_THAT(Counters::now().faults, ==, 0);
  stir_as_words(queue, cells);
  REQUIRE(cells[5].next == &cells[stirred(5, 2)]);
}

CASE(traits, without_post_copy_an_array_moves_in_blocks) {
  gpuvm::Array<Plain> elements(4 * count);
  stir_as_words(rig().new_queue(), elements);
  REQUIRE_THAT(elements[count].value, ==, stirred(0));
  REQUIRE_THAT(Counters::now().downloaded, <, bytes);
  gpuvm::copy_to_host(elements).wait();
  REQUIRE_THAT(plain_copies, ==, 1);
  REQUIRE_THAT(Counters::now().downloaded, ==, 4 * bytes);
}

CASE(traits, a_type_of_several_arrays_has_one_event) {
  const Queue quick = rig().new_queue(), slow = rig().new_queue();
  Pair pair;
  const Gate open = rig().gate(slow);
  stir(quick, pair.left);
  stir(slow, pair.right);
  const gpuvm::Event copied = gpuvm::copy_to_host(pair);
  REQUIRE(holds(pair.left, 1, 1) && !copied.done());
  open();
  copied.wait();
  REQUIRE_THAT(Counters::now().downloaded, ==, 2 * bytes);
}

CASE(launch, checks_its_arguments_and_leaves_no_use_open, .modes = mode::opencl) {
  const Queue queue = rig().new_queue();
  auto* const native = static_cast<cl_command_queue>(queue.handle);
  const Device device = Device::open(info<cl_context>(clGetCommandQueueInfo, native, CL_QUEUE_CONTEXT),
                                     info<cl_device_id>(clGetCommandQueueInfo, native, CL_QUEUE_DEVICE));
  Array words = patterned(bytes, 1);
  cl_kernel fill = device.fill_kernel;
  REQUIRE_THAT(error_of([&] { launch(queue, fill, count, update(words)); }), ==, GPUVM_EARG);
  REQUIRE_THAT(error_of([&] { launch(queue, fill, count, update(words), 1.0); }), ==, GPUVM_EAPI);
  REQUIRE_THAT(error_of([&] { launch(queue, fill, {count, count}, update(words), Word{2}); }), ==, GPUVM_EAPI);
  launch(rig().new_queue(), device.stir_kernel, count, update(words));
  REQUIRE(holds(words, 1, 1));
  launch(queue, fill, count, write(words), Word{2});
  REQUIRE(holds(words, 2));
  launch(queue, device.add_kernel, count, write(words), read(words));
  REQUIRE_THAT(words[5], ==, 2 * pattern(5, 2));
  words[5] = 21;
  launch(queue, device.add_kernel, count, write(words), read(words));
  REQUIRE_THAT(words[5], ==, 42);
}
