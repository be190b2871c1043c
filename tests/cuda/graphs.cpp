// A graph touches its arrays at each launch, and gpuvm spoils no capture.
#include <thread>
#include <utility>

#include "cuda/suite.h"

using namespace support;
using namespace support::cuda;

namespace {

void* instantiate(void* graph) {
  void* runnable = nullptr;
  CUDA("cuGraphInstantiateWithFlags", &runnable, graph, uint64_t{0});
  return runnable;
}

template <class Work>
void* capture(const Gpu& gpu, Work work, int capture_mode = global_capture) {
  void* graph = nullptr;
  CUDA("cuStreamBeginCapture_v2", gpu.stream, capture_mode);
  work();
  CUDA("cuStreamEndCapture", gpu.stream, &graph);
  return instantiate(graph);
}

void replay(const Gpu& gpu, void* runnable) {
  CUDA("cuGraphLaunch", runnable, gpu.stream);
  gpu.finish();
}

void* new_graph() {
  void* graph = nullptr;
  CUDA("cuGraphCreate", &graph, 0U);
  return graph;
}

Copy3D upload_of(ConstWords words, Address to) {
  return {on_host(words.data(), array_bytes, 1), on_device(to, array_bytes, 1), array_bytes, 1, 1};
}

// The graph uploads the words to that buffer.
void check_replays(const Gpu& gpu, void* runnable, Address target) {
  for (Word seed = 2; seed < 6; ++seed) {
    seed % 2 ? gpu.receive(seed) : fill(gpu.words, seed);
    replay(gpu, runnable);
    REQUIRE(gpu.holds(target, seed));
  }
}

template <class Work>
void in_every_kind_of_capture(const Gpu& gpu, Work work) {
  for (const unsigned flags : {blocking, non_blocking}) {
    const Gpu capturing = gpu.in_new_stream(flags);
    for (const int capture_mode : {global_capture, thread_local_capture, relaxed_capture}) {
      for (const bool apart : {false, true}) {
        gpu.defer(1);
        const auto body = [&] {
          capturing.fill(capturing.data, 7);
          apart ? std::thread([&] { gpu.make_current(), work(); }).join() : work();
        };
        replay(capturing, capture(capturing, body, capture_mode));
        REQUIRE(capturing.holds(capturing.data, 7));
      }
    }
  }
}

// Each capture begins while the other thread's download waits for its stream, and outlasts it.
void capture_during_copies(const Gpu& gpu) {
  const Gpu capturing = gpu.in_new_stream();
  for (Word seed = 1; seed < 5; ++seed) {
    std::atomic<bool> started = false;
    gpu.dawdle(20'000);
    gpu.fill(gpu.data, seed);
    std::thread copier([&] {
      gpu.make_current();
      started = true;
      gpu.download(gpu.words, gpu.data);
    });
    await([&] { return started.load(); });
    replay(capturing, capture(capturing, [&] { copier.join(), capturing.stir(capturing.data); }));
    REQUIRE(holds(gpu.words, seed));
  }
}

}  // namespace

CASE(graphs, read_a_captured_source_at_each_launch) {
  const Gpu gpu = Gpu().in_new_stream();
  const Address target = gpu.buffer();
  gpu.defer(1);
  gpu.fill(target, 9);
  void* runnable = capture(gpu, [&] { gpu.upload(target, gpu.words); });
  REQUIRE(gpu.holds(target, 9));
  check_replays(gpu, runnable, target);
  REQUIRE(holds(gpu.another().defer(6), 6));
}

CASE(graphs, write_a_captured_destination_at_each_launch) {
  const Gpu gpu = Gpu().in_new_stream();
  const Address source = gpu.buffer();
  gpu.defer(1);
  void* runnable = capture(gpu, [&] { gpu.download(gpu.words, source); });
  REQUIRE(holds(gpu.words, 1));
  for (Word seed = 2; seed < 5; ++seed) {
    gpu.receive(9);
    gpu.fill(source, seed);
    replay(gpu, runnable);
    REQUIRE(gpu.uploads_as(seed) && holds(gpu.words, seed));
  }
}

CASE(graphs, captured_in_the_per_thread_stream, .modes = once) {
  const Gpu gpu = Gpu().in_stream(per_thread_stream);
  const Address target = gpu.buffer();
  gpu.defer(1);
  const auto upload = [&] { CUDA("cuMemcpyAsync_ptsz", target, gpu.words.data(), gpu.bytes, nullptr); };
  check_replays(gpu, capture(gpu, upload), target);
}

CASE(graphs, with_a_small_copy_of_an_array_that_is_deferred_later) {
  const Gpu gpu = Gpu().in_new_stream();
  const Address target = gpu.buffer();
  void* runnable = capture(gpu, [&] { gpu.upload(target, gpu.words.subspan(middle, 100)); });
  gpu.receive(1);
  replay(gpu, runnable);
  REQUIRE(holds(gpu.contents(target).first(100), 1, 0, middle));
}

CASE(graphs, with_copy_nodes) {
  const Gpu gpu = Gpu().in_new_stream(), other = gpu.another();
  const Address target = gpu.buffer();
  const Copy3D first = upload_of(gpu.defer(1), target), second = upload_of(other.defer(1), target);
  void *graph = new_graph(), *node = nullptr;
  CUDA("cuGraphAddMemcpyNode", &node, graph, nullptr, size_t{0}, &first, gpu.context);
  void* runnable = instantiate(graph);
  check_replays(gpu, runnable, target);
  CUDA("cuGraphExecMemcpyNodeSetParams", runnable, node, &second, gpu.context);
  check_replays(other, runnable, target);
  const Gpu last = gpu.another();
  const Copy3D third = upload_of(last.receive(1), target);
  CUDA("cuGraphMemcpyNodeSetParams", node, &third);
  check_replays(last, instantiate(graph), target);
}

CASE(graphs, with_a_copy_node_of_the_general_form, .modes = once) {
  const Gpu gpu = Gpu().in_new_stream();
  if (!dlsym(driver_handle(), "cuGraphAddNode")) skip("the driver is too old for this function");
  const Address target = gpu.buffer();
  AnyNode any{.context = gpu.context, .copy = upload_of(gpu.defer(1), target)};
  void *graph = new_graph(), *node = nullptr;
  CUDA("cuGraphAddNode", &node, graph, nullptr, size_t{0}, &any);
  check_replays(gpu, instantiate(graph), target);
}

CASE(graphs, with_host_nodes_that_read_a_deferred_array) {
  static const Gpu gpu = Gpu().in_new_stream();
  static Word seed = 0, calls = 0;
  const HostNode read{[](void*) { calls += holds(gpu.words, seed); }, nullptr};
  void *graph = new_graph(), *node = nullptr;
  CUDA("cuGraphAddHostNode", &node, graph, nullptr, size_t{0}, &read);
  const auto launch = [&] { CUDA("cuLaunchHostFunc", gpu.stream, read.function, nullptr); };
  for (void* runnable : {instantiate(graph), capture(gpu, launch)}) {
    for (int round = 0; round < 3; ++round) {
      gpu.receive(++seed);
      replay(gpu, runnable);
      REQUIRE_THAT(calls, ==, seed);
    }
  }
}

CASE(graphs, of_kernels_change_a_buffer_between_uploads) {
  const Gpu gpu = Gpu().in_new_stream();
  void* runnable = capture(gpu, [&] { gpu.stir(gpu.data); });
  gpu.share(1);
  replay(gpu, runnable);
  gpu.upload(gpu.data, gpu.words);
  replay(gpu, runnable);
  REQUIRE_MOVES_AT_MOST(edge_bytes, gpu.download(gpu.words, gpu.data));
  REQUIRE(holds(gpu.words, 1, 1));
}

CASE(captures, survive_faults) {
  const Gpu gpu(0, MiB);
  in_every_kind_of_capture(gpu, [&] { REQUIRE(holds(gpu.words, 1)); });
}

CASE(captures, survive_the_end_of_an_array) {
  Gpu gpu(0, MiB);
  in_every_kind_of_capture(gpu, [&] { free(std::exchange(gpu.words, heap_words(MiB)).data()); });
}

CASE(captures, survive_copies_in_another_stream) {
  const Gpu gpu = Gpu(0, MiB).in_new_stream();
  in_every_kind_of_capture(gpu, [&] {
    const Words words = mapped_words(MiB);
    gpu.upload(gpu.data, gpu.words);
    gpu.stir(gpu.data);
    gpu.download(words, gpu.data);
    REQUIRE(holds(words, 1, 1));
  });
}

CASE(captures, survive_a_copy_that_began_before_them) { capture_during_copies(Gpu().in_new_stream()); }
CASE(captures, survive_a_direct_copy_that_began_before_them, .environment = "GPUVM_DEVICE_BUDGET=0") {
  capture_during_copies(Gpu(0, 8 * MiB).in_new_stream());
}

CASE(captures, that_are_abandoned_do_not_stop_deferring, .modes = once) {
  const Gpu before = Gpu().in_new_stream();
  CUDA("cuStreamBeginCapture_v2", before.stream, relaxed_capture);
  CUDA("cuDevicePrimaryCtxReset_v2", 0);
  REQUIRE(holds(Gpu().defer(1), 1));
}

CASE(captures, are_still_spoilt_by_a_legacy_copy, .modes = once) {
  const Gpu gpu, capturing = gpu.in_new_stream(blocking);
  void* graph = nullptr;
  gpu.defer(1);
  gpu.fill(gpu.data, 2);
  CUDA("cuStreamBeginCapture_v2", capturing.stream, global_capture);
  REQUIRE_THAT(try_cuda("cuMemcpyDtoH_v2", gpu.words.data(), gpu.data, gpu.bytes), ==, implicit_capture);
  REQUIRE_THAT(try_cuda("cuStreamEndCapture", capturing.stream, &graph), ==, capture_invalidated);
  REQUIRE(holds(gpu.words, 1));
}
