// Memory that kernels reach directly is left alone, and gpuvm's own pins do not show.
#include <cstring>

#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

constexpr unsigned mapped = 2;
constexpr size_t large = 8 * MiB;  // gpuvm pins an array of this size as soon as it moves

unsigned type_of(const void* pointer) {
  PointerAttribute name = memory_type;
  unsigned type = no_memory;
  void* place = &type;
  CUDA("cuPointerGetAttributes", 1U, &name, &place, pointer);
  return type;
}

// The words must be within the kernels' reach, at this address.
void check_left_alone(const Gpu& gpu, Address view) {
  const Counters before = Counters::now();
  for (Word seed = 1; seed < 4; ++seed) {
    gpu.receive(seed);
    gpu.stir(view);
    gpu.finish();
    REQUIRE(gpu.uploads_as(seed, 1));
    gpu.stir(view);
    gpu.finish();
    REQUIRE(gpu.uploads_as(seed, 2) && holds(gpu.words, seed, 2));
  }
  REQUIRE_THAT(before.since().deferred + before.since().faults, ==, 0);
}

Address register_words(Words words) {
  need_pins();
  Address view = 0;
  CUDA("cuMemHostRegister_v2", words.data(), words.size_bytes(), mapped);
  CUDA("cuMemHostGetDevicePointer_v2", &view, words.data(), 0U);
  return view;
}

bool is_pooled(size_t bytes) {
  void* const memory = malloc(bytes);
  const bool is_block = address_of(memory) % (2 * MiB) == 0;
  free(memory);
  return is_block;
}

}  // namespace

CASE(arrays, stay_ordinary_memory) {
  const Gpu gpu(0, large);
  REQUIRE_THAT(type_of(&gpu.defer(1)[middle]), ==, no_memory);
  gpu.round_trips(4);
  for (const Word* word : {&gpu.words.front(), &gpu.words[middle], &gpu.words.back()})
    REQUIRE_THAT(type_of(word), ==, no_memory);
  if (can_pin()) REQUIRE_IF_GPUVM(Counters::now().pinned, >, 0);
}

CASE(pinned_memory, is_left_alone) {
  Gpu gpu;
  gpu.words = pinned_words(gpu.bytes);
  check_left_alone(gpu, address_of(gpu.words.data()));
}

CASE(pinned_memory, is_copied_in_stream_order_without_waiting) {
  const Gpu gpu = Gpu().in_new_stream();
  const Words source = fill(pinned_words(gpu.bytes), 1), result = fill(pinned_words(gpu.bytes), 2);
  Flag& gate = gpu.gate();
  gpu.upload(gpu.data, source);
  gpu.download(result, gpu.data);
  REQUIRE(holds(result, 2));
  fill(source, 3);
  gate = 1;
  gpu.finish();
  REQUIRE(holds(result, 3));
}

CASE(registered_memory, has_its_results_and_is_left_alone_until_it_is_unregistered) {
  const Gpu gpu;
  const Address view = register_words(gpu.defer(1));
  gpu.stir(view);
  gpu.finish();
  REQUIRE(holds(gpu.words, 1, 1) && type_of(&gpu.words[middle]) == host_memory);
  check_left_alone(gpu, view);
  CUDA("cuMemHostUnregister", gpu.words.data());
  REQUIRE(holds(gpu.defer(5), 5));
}

CASE(registered_memory, may_be_what_gpuvm_has_pinned, .environment = "GPUVM_DEVICE_BUDGET=0") {
  const Gpu gpu(0, large);
  gpu.round_trips(4);
  check_left_alone(gpu, register_words(gpu.words));
  CUDA("cuMemHostUnregister", gpu.words.data());
  gpu.round_trips(2);
}

CASE(registered_memory, in_the_middle_of_an_array) {
  const Gpu gpu, piece(0, 64 * KiB);
  const Words part = gpu.defer(1).subspan(middle, words_in(piece.bytes));
  const Address view = register_words(part);
  for (Word seed = 2; seed < 5; ++seed) {
    gpu.receive(seed);
    piece.stir(view);
    piece.finish();
    REQUIRE(holds(part, seed, 1, middle) && holds(gpu.words.first(middle), seed));
  }
}

CASE(registered_memory, twice_is_refused_and_stays_registered, .modes = once) {
  const Gpu gpu;
  const Address view = register_words(gpu.defer(1));
  REQUIRE_THAT(try_cuda("cuMemHostRegister_v2", gpu.words.data(), gpu.bytes, mapped), ==, already_registered);
  REQUIRE(try_cuda("cuMemHostUnregister", &gpu.words[middle]) != success);
  check_left_alone(gpu, view);
}

CASE(registered_memory, is_ordinary_again_after_a_reset, .modes = once) {
  const Gpu before;
  register_words(before.words);
  CUDA("cuDevicePrimaryCtxReset_v2", 0);
  Gpu after;
  after.words = before.words;
  REQUIRE(holds(after.defer(1), 1));
}

CASE(managed_memory, is_left_alone, .modes = mock_only) {
  Gpu gpu;
  Address managed = 0;
  CUDA("cuMemAllocManaged", &managed, gpu.bytes, 1U);
  gpu.words = {reinterpret_cast<Word*>(managed), words_in(gpu.bytes)};
  check_left_alone(gpu, managed);
}

CASE(pageable_access, makes_auto_protect_nothing, .modes = mock_only & ~any_lazy,
     .environment = "MOCK_CUDA_PAGEABLE_ACCESS=1") {
  const Gpu gpu(0, large);
  check_left_alone(gpu, address_of(gpu.words.data()));
  REQUIRE_IF_GPUVM(ask_mock<size_t>("mock_cuda_ordinary_bytes"), <, large);
}

CASE(pool, serves_a_new_array_for_each_frame) {
  Gpu gpu(0, large);
  for (int frame = 0; frame < 6; ++frame) {
    gpu.words = {static_cast<Word*>(malloc(large)), words_in(large)};
    const Counters before = Counters::now();
    gpu.round_trips(1);
    if (frame == 5 && can_pin()) REQUIRE_IF_GPUVM(before.since().pinned, >=, large);
    free(gpu.words.data());
  }
  REQUIRE_THAT(is_pooled(large), ==, under_gpuvm());
}

// As CuPy and JAX do.
CASE(pool, serves_a_program_that_copies_through_pinned_buffers_of_its_own) {
  const Gpu gpu(0, large);
  const Words staging = pinned_words(large);
  for (Word seed = 1; seed < 8; ++seed) {
    const Words result{static_cast<Word*>(malloc(large)), words_in(large)};
    gpu.fill(gpu.data, seed);
    gpu.download(staging, gpu.data);
    memcpy(result.data(), staging.data(), large);
    REQUIRE(holds(result, seed));
    free(result.data());
  }
  REQUIRE_THAT(is_pooled(large), ==, under_gpuvm());
  REQUIRE(!is_pooled(large / 2));
}
