// For the cases of this folder: unmodified CUDA programs, on the mock driver and on NVIDIA's.
#pragma once

#include <latch>
#include <thread>
#include <vector>

#include "cuda/program/gpu.h"

namespace support::cuda {

constexpr Modes mock_only = mode::on_mock_driver;
constexpr Modes any_plain = mode::mock_cuda_plain | mode::cuda_plain;
constexpr Modes any_lazy = mode::mock_cuda_lazy | mode::mock_cuda_lazy_stop | mode::cuda_lazy;
constexpr Modes any_auto = mode::mock_cuda_auto | mode::cuda_auto;

// For cases that neither the policy nor the publisher concerns.
constexpr Modes once = any_plain | mode::mock_cuda_lazy | mode::cuda_lazy;

inline const Suite suite(mode::cuda_program);

// They start together.
template <class Work>
void in_threads(const Gpu& gpu, Word count, Work work) {
  std::latch ready(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (Word number = 0; number < count; ++number)
    threads.emplace_back([&, number] { gpu.make_current(), ready.arrive_and_wait(), work(number); });
}

// A download and an upload of all the words are right, and gpuvm has seen both.
template <class Download, class Upload>
void require_deferred(const Gpu& gpu, Download download, Upload upload) {
  static Word seed = 0;
  gpu.fill(gpu.data, ++seed);
  const Counters before = Counters::now();
  REQUIRE_THAT(download(), ==, success);
  gpu.fill(gpu.data, ~seed);
  REQUIRE_THAT(upload(), ==, success);
  gpu.finish();
  REQUIRE_IF_LAZY(before.since().deferred, ==, 2);
  REQUIRE_IF_LAZY(before.since().moved(), <=, 2 * edge_bytes);
  REQUIRE_IF_GPUVM(Counters::now().deferred, >, 0);
  REQUIRE(gpu.holds(gpu.data, seed) && holds(gpu.words, seed));
}

}  // namespace support::cuda
