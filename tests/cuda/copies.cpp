// Each form of copy.
#include <sys/mman.h>

#include <string_view>

#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

constexpr size_t pitch = 4 * KiB, rows = array_bytes / pitch, slices = 4;

// The words, or `data`, as one rectangle or as a box.
Copy3D box(const Gpu& gpu, bool up, size_t depth = 1) {
  const Side3D host = on_host(gpu.words.data(), pitch, rows / depth),
               device = on_device(gpu.data, pitch, rows / depth);
  return {up ? host : device, up ? device : host, pitch, rows / depth, depth};
}

template <class Copy, class... Rest>
void require_shape_deferred(const Gpu& gpu, const char* name, Copy down, Copy up, Rest... rest) {
  require_deferred(
      gpu, [&] { return try_cuda(name, &down, rest...); }, [&] { return try_cuda(name, &up, rest...); });
}

template <class... Rest>
void require_linear_deferred(const Gpu& gpu, const char* download, const char* upload, Rest... rest) {
  require_deferred(
      gpu, [&] { return try_cuda(download, gpu.words.data(), gpu.data, gpu.bytes, rest...); },
      [&] { return try_cuda(upload, gpu.data, gpu.words.data(), gpu.bytes, rest...); });
}

bool left_halves_hold(ConstWords words, Word left_seed, Word right_seed) {
  for (size_t index = 0; index < words.size(); ++index) {
    const bool is_left = index % words_in(pitch) < words_in(pitch) / 2;
    if (words[index] != pattern(index, is_left ? left_seed : right_seed)) return false;
  }
  return true;
}

void enqueue_batch(const char* name, void* stream, SourceOrder order, std::array<Address, 2> to,
                   std::array<Address, 2> from) {
  if (!dlsym(driver_handle(), name)) skip("the driver is too old for this function");
  std::array sizes{array_bytes, array_bytes};
  CopyAttributes attributes{order};
  size_t start = 0, failed = 0;
  if (std::string_view(name).ends_with("_v2"))
    CUDA(name, &to, &from, &sizes, sizes.size(), &attributes, &start, size_t{1}, stream);
  else
    CUDA(name, &to, &from, &sizes, sizes.size(), &attributes, &start, size_t{1}, &failed, stream);
}

void copy_batch(const char* name, void* stream, SourceOrder order, std::array<Address, 2> to,
                std::array<Address, 2> from) {
  enqueue_batch(name, stream, order, to, from);
  CUDA("cuStreamSynchronize", stream);
}

void check_batches(const char* name) {
  const Gpu first = Gpu().in_new_stream(), second = first.another();
  const std::array buffers{first.data, second.data};
  const std::array arrays{address_of(first.words.data()), address_of(second.words.data())};
  for (const SourceOrder order : {read_in_stream_order, read_during_call, read_at_any_time}) {
    first.fill(first.data, order), first.fill(second.data, order + 10);
    first.finish();  // a batch in a busy stream is left to the driver
    const Counters before = Counters::now();
    copy_batch(name, first.stream, read_in_stream_order, arrays, buffers);
    copy_batch(name, first.stream, order, buffers, {arrays[1], arrays[0]});
    REQUIRE_IF_LAZY(before.since().moved(), <=, 4 * edge_bytes);
    REQUIRE(first.holds(first.data, order + 10) && first.holds(second.data, order));
    REQUIRE(holds(first.words, order) && holds(second.words, order + 10));
  }
  REQUIRE_IF_GPUVM(Counters::now().deferred, >, 0);

  first.receive(1), second.receive(2);
  first.dawdle();
  copy_batch(name, first.stream, read_in_stream_order, buffers, {arrays[1], arrays[0]});
  REQUIRE(first.holds(first.data, 2) && first.holds(second.data, 1));
  first.receive(3), second.receive(4);
  first.dawdle();
  copy_batch(name, first.stream, read_in_stream_order, {arrays[1], arrays[0]}, buffers);
  REQUIRE(holds(first.words, 4) && holds(second.words, 3));

  if (!on_mock()) return;  // whether a batch returns before its turn is the driver's affair
  // A stream that has no work of its own is still behind the legacy stream's.
  const Gpu behind = first.in_new_stream(blocking);
  const Gpu legacy = first.in_stream(nullptr);
  Flag& gate = legacy.gate();
  legacy.fill(first.data, 5);
  enqueue_batch(name, behind.stream, read_in_stream_order, arrays, buffers);
  gate = 1;
  behind.finish();
  REQUIRE(holds(first.words, 5) && holds(second.words, 4));
}

}  // namespace

CASE(chains, stay_on_the_device) {
  const Gpu gpu;
  gpu.defer(1);
  const Counters before = Counters::now();
  for (int step = 0; step < 20; ++step) {
    gpu.upload(gpu.data, gpu.words);
    gpu.stir(gpu.data);
    gpu.download(gpu.words, gpu.data);
  }
  REQUIRE_IF_GPUVM(before.since().moved(), <=, 40 * edge_bytes);
  REQUIRE(holds(gpu.words, 1, 20));
  REQUIRE_IF_GPUVM(before.since().faults, >, 0);
}

CASE(chains, move_little_for_a_look_and_a_change, .modes = ~any_auto) {
  const Gpu gpu;
  REQUIRE_MOVES_AT_MOST(gpu.bytes / 2, gpu.defer(1)[middle] += 1, gpu.upload(gpu.data, gpu.words));
  REQUIRE_THAT(gpu.contents(gpu.data)[middle], ==, pattern(middle, 1) + 1);
}

CASE(copies, that_are_read_in_full_go_direct, .modes = any_auto) {
  const Gpu gpu(0, 8 * MiB);
  gpu.round_trips(4);
  const Counters before = Counters::now();
  gpu.round_trips(3);
  REQUIRE_THAT(before.since().deferred, <=, 3);
  if (can_pin()) REQUIRE_THAT(before.since().pinned, >, gpu.bytes);
}

CASE(copies, that_are_small_go_to_the_driver) {
  const Gpu gpu(0, 16 * KiB);
  gpu.round_trips(8);
  REQUIRE_THAT(Counters::now().deferred, ==, 0);
}

CASE(copies, that_are_small_meet_the_bytes_of_a_deferred_array) {
  const Gpu gpu;
  const Address other = gpu.buffer();
  const size_t count = words_in(3 * page_bytes);
  gpu.upload(other, gpu.defer(1).subspan(middle, count));
  REQUIRE(holds(gpu.contents(other).first(count), 1, 0, middle));
  gpu.download(gpu.defer(2).subspan(middle, count), other);
  REQUIRE(holds(gpu.words.first(middle), 2) && holds(gpu.words.subspan(middle, count), 1, 0, middle));
  REQUIRE(holds(gpu.words.subspan(middle + count), 2, 0, middle + count));
}

CASE(copies, with_the_policy_off_are_the_drivers, .modes = mode::mock_cuda_lazy,
     .environment = "GPUVM_POLICY=off") {
  Gpu().round_trips(2);
  REQUIRE_THAT(Counters::now().deferred + Counters::now().pinned, ==, 0);
}

CASE(copies, reach_mappings_static_data_and_stacks) {
  static Word static_words[words_in(MiB)];
  Word stack_words[words_in(MiB)];
  void* shared = mmap(nullptr, MiB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Gpu gpu(0, MiB);
  for (const Words words : {mapped_words(MiB), Words(static_words)}) {
    gpu.words = words;
    REQUIRE(holds(gpu.defer(1), 1));
  }
  const Counters before = Counters::now();
  for (const Words words : {Words(stack_words), Words(static_cast<Word*>(shared), words_in(MiB))}) {
    gpu.words = words;
    gpu.round_trips(2);
  }
  REQUIRE_THAT(before.since().deferred, ==, 0);
}

CASE(forms, asynchronous_in_each_kind_of_stream) {
  const Gpu gpu;
  for (const Gpu& each : {gpu.in_new_stream(), gpu.in_new_stream(blocking), gpu.in_stream(legacy_stream),
                          gpu.in_stream(per_thread_stream), gpu})
    require_linear_deferred(each, "cuMemcpyDtoHAsync_v2", "cuMemcpyHtoDAsync_v2", each.stream);
  require_linear_deferred(gpu, "cuMemcpyDtoHAsync_v2_ptsz", "cuMemcpyHtoDAsync_v2_ptsz", nullptr);
}

CASE(forms, unified) {
  const Gpu gpu, other = gpu.in_new_stream();
  require_linear_deferred(gpu, "cuMemcpy", "cuMemcpy");
  require_linear_deferred(gpu, "cuMemcpy_ptds", "cuMemcpy_ptds");
  require_linear_deferred(other, "cuMemcpyAsync", "cuMemcpyAsync", other.stream);
  require_linear_deferred(gpu, "cuMemcpyAsync_ptsz", "cuMemcpyAsync_ptsz", nullptr);
}

CASE(forms, unified_between_two_arrays) {
  const Gpu from, to = from.another();
  CUDA("cuMemcpy", to.defer(2).data(), from.defer(1).data(), array_bytes);
  REQUIRE(to.uploads_as(1) && holds(to.words, 1) && holds(from.words, 1));
  const Words pinned = pinned_words(array_bytes);
  CUDA("cuMemcpy", pinned.data(), from.defer(3).data(), array_bytes);
  CUDA("cuMemcpy", to.defer(4).data(), pinned.data(), array_bytes);
  REQUIRE(holds(pinned, 3) && holds(to.words, 3));
}

CASE(forms, upload_whose_source_is_on_the_device, .modes = once) {
  const Gpu gpu, other = gpu.another();
  other.fill(other.data, 2);
  gpu.share(1);
  CUDA("cuMemcpyHtoD_v2", gpu.data, other.data, array_bytes);
  REQUIRE(gpu.holds(gpu.data, 2));
}

CASE(forms, dense_rectangles) {
  const Gpu gpu, other = gpu.in_new_stream();
  for (const char* name : {"cuMemcpy2D_v2", "cuMemcpy2DUnaligned_v2", "cuMemcpy2D_v2_ptds"})
    require_shape_deferred(gpu, name, flattened(box(gpu, false)), flattened(box(gpu, true)));
  require_shape_deferred(other, "cuMemcpy2DAsync_v2", flattened(box(other, false)), flattened(box(other, true)),
                         other.stream);
}

CASE(forms, dense_boxes) {
  const Gpu gpu, other = gpu.in_new_stream();
  require_shape_deferred(gpu, "cuMemcpy3D_v2", box(gpu, false, slices), box(gpu, true, slices));
  require_shape_deferred(other, "cuMemcpy3DAsync_v2", box(other, false, slices), box(other, true, slices),
                         other.stream);
}

CASE(forms, boxes_of_unified_addresses) {
  const Gpu gpu;
  Copy3D down = box(gpu, false), up = box(gpu, true);
  down.to = up.from = on_device(address_of(gpu.words.data()), pitch, rows);
  down.to.type = down.from.type = up.to.type = up.from.type = unified_memory;
  require_shape_deferred(gpu, "cuMemcpy3D_v2", down, up);
}

CASE(forms, boxes_between_peers, .modes = once) {
  const Gpu gpu, other = gpu.another();
  Copy3D up = box(gpu, true), down = box(other, false);
  up.to.device = down.from.device = gpu.buffer();
  up.to.context = up.from.context = down.to.context = down.from.context = gpu.context;
  gpu.defer(1), other.defer(2);
  CUDA("cuMemcpy3DPeer", &up);
  CUDA("cuMemcpy3DPeer", &down);
  gpu.finish();
  REQUIRE(holds(other.words, 1));
}

CASE(forms, rectangles_with_gaps_leave_the_gaps) {
  const Gpu gpu, other = gpu.another();
  Copy2D down = flattened(box(gpu, false)), up = flattened(box(gpu, true));
  down.width = up.width = pitch / 2;
  down.from.device = up.to.device = other.data;
  other.fill(other.data, 1);
  gpu.defer(2);
  CUDA("cuMemcpy2D_v2", &down);
  REQUIRE(left_halves_hold(gpu.words, 1, 2));
  gpu.defer(3);
  CUDA("cuMemcpy2D_v2", &up);
  REQUIRE(left_halves_hold(other.contents(other.data), 3, 1));
}

CASE(forms, rectangles_that_are_pitched_only_on_the_device_and_start_inside) {
  const Gpu gpu, other = gpu.another();
  constexpr size_t width = pitch / 2, height = rows / 2, first = words_in(3 * width);
  Copy2D up = flattened({on_host(gpu.words.data(), width), on_device(other.data, pitch), width, height, 1});
  up.from.y = 3, up.to.x = 64, up.to.y = 5;
  Copy2D down{up.to, up.from, width, height};
  down.to.host = other.words.data();
  gpu.defer(1), other.defer(2);
  CUDA("cuMemcpy2D_v2", &up);
  CUDA("cuMemcpy2D_v2", &down);
  constexpr size_t end = first + words_in(width * height);
  REQUIRE(holds(other.words.first(first), 2) && holds(other.words.subspan(first, end - first), 1, 0, first));
  REQUIRE(holds(other.words.subspan(end), 2, 0, end));
  const ConstWords last_row = other.contents(other.data).subspan(words_in((4 + height) * pitch + 64));
  REQUIRE(holds(last_row.first(words_in(width)), 1, 0, end - words_in(width)));
}

CASE(forms, batches) { check_batches("cuMemcpyBatchAsync_v2"); }
CASE(forms, batches_of_cuda_12, .modes = once) { check_batches("cuMemcpyBatchAsync"); }

CASE(forms, batches_of_boxes, .modes = once) {
  const Gpu gpu = Gpu().in_new_stream(), other = gpu.another();
  if (!dlsym(driver_handle(), "cuMemcpy3DBatchAsync_v2")) skip("the driver is too old for this function");
  const auto copy_left_halves = [&](Address to, Address from) {
    const Batched3D copy{{.address = from, .row_length = pitch},
                         {.address = to, .row_length = pitch},
                         pitch / 2,
                         rows / slices,
                         slices,
                         read_in_stream_order};
    gpu.dawdle(10'000);
    CUDA("cuMemcpy3DBatchAsync_v2", size_t{1}, &copy, uint64_t{0}, gpu.stream);
    gpu.finish();
  };
  other.defer(1), gpu.defer(2);
  copy_left_halves(other.data, address_of(gpu.words.data()));
  REQUIRE(left_halves_hold(other.contents(other.data), 2, 1));
  copy_left_halves(address_of(other.defer(3).data()), gpu.data);
  REQUIRE(left_halves_hold(other.words, 2, 3));
}

CASE(cuda_arrays, meet_the_bytes_of_deferred_ones) {
  const Gpu gpu;
  const ArrayShape plane{words_in(pitch), rows}, line{words_in(64 * KiB), 0};
  Copy2D up = flattened(box(gpu, true)), down = flattened(box(gpu, false));
  up.to.type = array_memory;
  CUDA("cuArrayCreate_v2", &up.to.array, &plane);
  down.from = up.to;
  gpu.defer(1);
  CUDA("cuMemcpy2D_v2", &up);
  gpu.defer(2);
  CUDA("cuMemcpy2D_v2", &down);
  REQUIRE(holds(gpu.words, 1));

  void* array = nullptr;
  CUDA("cuArrayCreate_v2", &array, &line);
  CUDA("cuMemcpyHtoA_v2", array, size_t{0}, &gpu.defer(3)[middle], 64 * KiB);
  CUDA("cuMemcpyAtoH_v2", &gpu.defer(4)[middle], array, size_t{0}, 64 * KiB);
  REQUIRE(holds(gpu.words.subspan(middle, line.width), 3, 0, middle) && holds(gpu.words.first(middle), 4));
}

CASE(uploads, are_made_again_once_the_buffer_has_changed) {
  const Gpu gpu, other = gpu.in_new_stream();
  const Words pinned = fill(pinned_words(array_bytes), 2);
  const auto after = [&](auto change) {
    gpu.finish(), change(), other.finish();
    REQUIRE_MOVES_AT_MOST(edge_bytes, gpu.upload(gpu.data, gpu.words));
    REQUIRE(gpu.holds(gpu.data, 1));
  };
  gpu.share(1);
  after([&] { other.stir(gpu.data); });
  after([&] { CUDA("cuMemsetD8_v2", gpu.data + MiB, 0, page_bytes); });
  after([&] { CUDA("cuMemcpyDtoD_v2", gpu.data, other.data, array_bytes); });
  after([&] { other.upload(gpu.data, pinned); });
}

CASE(uploads, see_what_the_host_has_written) {
  const Gpu gpu;
  fill(gpu.share(1), 2);
  REQUIRE(gpu.uploads_as(2));
  fill(gpu.defer(3), 4);
  REQUIRE(gpu.uploads_as(4));
}
