#include "bench/workloads.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "bench/cuda_habits.h"
#include "bench/finished.h"
#include "bench/measure.h"
#include "support/counters.h"

namespace bench {
namespace {

constexpr unsigned tiny_trips_per_step = 100;

void trip(Workspace& work, cl_bool upload_blocks = CL_TRUE, cl_bool download_blocks = CL_TRUE) {
  work.upload(work.state_buffer, work.state, upload_blocks);
  work.device.stir(work.state_buffer);
  work.download(work.state, work.state_buffer, download_blocks);
}

// Uploads once, runs the steps on the device and downloads once.
template <class Step>
void resident(Workspace& work, Step step) {
  work.upload(work.state_buffer, work.state);
  for (unsigned index = 0; index < work.steps; ++index) step(index);
  work.download(work.state, work.state_buffer);
}

void roundtrip(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) trip(work);
}

void async_roundtrip(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) {
    trip(work, CL_FALSE, CL_FALSE);
    work.device.finish();
  }
}

void stir_resident(Workspace& work) {
  resident(work, [&](unsigned) { work.device.stir(work.state_buffer); });
}

size_t peeked(const Workspace& work, unsigned step) { return scattered(step, work.state.size()); }
size_t poked(const Workspace& work, unsigned step) { return peeked(work, work.steps + step); }

void peek_poke(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) {
    trip(work);
    work.observed += work.state[peeked(work, step)];
    work.state[poked(work, step)] = step;
  }
}

void peek_poke_resident(Workspace& work) {
  resident(work, [&](unsigned step) {
    work.device.stir(work.state_buffer);
    Word word = 0;
    work.device.download({&word, 1}, work.state_buffer, CL_TRUE, peeked(work, step) * sizeof word);
    work.observed += word;
    work.device.upload(work.state_buffer, {&step, 1}, CL_TRUE, poked(work, step) * sizeof word);
  });
}

template <bool every_step>
void add_input(Workspace& work) {
  resident(work, [&](unsigned step) {
    if (every_step || step == 0) work.upload(work.input_buffer, work.input);
    work.device.add(work.state_buffer, work.input_buffer);
  });
}

cl_mem buffer_of(const Workspace& work, Words words) {
  return work.device.buffer(words.size_bytes(), CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, words.data());
}

void fresh_buffers(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) {
    cl_mem buffer = buffer_of(work, work.state);
    work.device.stir(buffer);
    work.download(work.state, buffer);
    REQUIRE_CL(clReleaseMemObject(buffer));
  }
}

// As in `f = cv2.add(cv2.UMat(f), cv2.UMat(g)).get()`, where OpenCV takes its buffers from a pool.
void fresh_arrays(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) {
    work.upload(work.state_buffer, work.state);
    work.upload(work.input_buffer, work.input);
    work.device.add(work.state_buffer, work.input_buffer);
    const Words result = new_array(work.state.size_bytes());
    work.download(result, work.state_buffer);
    free(work.state.data());
    work.state = result;
  }
}

template <cl_bool upload_blocks>
void touch_all(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) {
    trip(work, upload_blocks);
    for (Word& word : work.state) word ^= step;
  }
}

template <cl_bool upload_blocks>
void tiny(Workspace& work) {
  for (unsigned count = 0; count < work.steps * tiny_trips_per_step; ++count) {
    trip(work, upload_blocks);
    work.state[count % work.state.size()] ^= count;
  }
}

// No transfer at all: what the guards cost a program that is busy in libc.
void libc_calls(Workspace& work) {
  constexpr unsigned rounds_per_step = 5000, allocations_per_round = 8;
  const int source = open("/dev/zero", O_RDONLY), sink = open("/dev/null", O_WRONLY);
  for (unsigned round = 0; round < work.steps * rounds_per_step; ++round) {
    void* volatile blocks[allocations_per_round];
    const size_t size = 64 + scattered(round, 4 * KiB);
    for (auto& block : blocks) block = malloc(size);
    work.observed += read(source, blocks[0], size) + write(sink, blocks[0], size);
    for (void* block : blocks) free(block);
  }
}

constexpr Workload finished(Workload workload) {
  workload.needs_every_byte = workload.allocates = true;
  workload.default_bytes = 64 * MiB;
  workload.default_steps = 40;
  return workload;
}

constexpr Workload offloading(Workload workload) {
  workload.cuda_naive = cuda_offload;
  workload.cuda_expert = cuda_offload_pinned;
  workload.swept = false;
  workload.default_bytes = 512 * MiB;
  workload.default_steps = 16;
  return workload;
}

constexpr Workload table[] = {
    {"roundtrip", "upload, kernel and download at every step", roundtrip, stir_resident},
    {"async_roundtrip", "the same without blocking, and one wait a step", async_roundtrip, stir_resident},
    {"by_hand", "one upload, all kernels, one download", stir_resident, stir_resident},
    {"peek_poke", "round trips; the host reads one word and writes another", peek_poke, peek_poke_resident},
    {.name = "reupload",
     .description = "a constant input is uploaded at every step",
     .naive = add_input<true>,
     .expert = add_input<false>,
     .has_input = true},
    {"fresh_buffers", "every step creates its buffer from the array", fresh_buffers, stir_resident},
    {.name = "fresh_arrays",
     .description = "every step uploads two arrays and downloads into a new one",
     .naive = fresh_arrays,
     .expert = add_input<false>,
     .has_input = true},
    {.name = "touch_all",
     .description = "round trips; the host rewrites every word",
     .naive = touch_all<CL_TRUE>,
     .expert = touch_all<CL_FALSE>,
     .needs_every_byte = true},
    finished({.name = "frames",
              .description = "the host fills a new array and reads a new result at every step",
              .naive = frames,
              .expert = frames_pinned,
              .has_input = true}),
    finished({.name = "frames_reused",
              .description = "the same with one pair of arrays",
              .naive = frames_reused,
              .expert = frames_pinned,
              .has_input = true}),
    finished({.name = "frames_resized",
              .description = "frames whose size changes at every fourth step",
              .naive = frames_resized,
              .expert = frames_resized_pinned,
              .has_input = true,
              .swept = false}),
    finished({.name = "results",
              .description = "every step downloads into a new array, reads it and frees it",
              .naive = results,
              .expert = results_pinned}),
    finished({.name = "results_kept",
              .description = "the same without freeing, up to 3 GiB or a quarter of the memory",
              .naive = results_kept,
              .expert = results_pinned,
              .swept = false,
              .steps = Steps::each_keeps_an_array}),
    finished({.name = "one_shot",
              .description = "a single frame",
              .naive = frames_reused,
              .expert = frames_pinned,
              .has_input = true,
              .swept = false,
              .steps = Steps::one}),
    {.name = "tiny",
     .description = "a hundred round trips of one page a step",
     .naive = tiny<CL_TRUE>,
     .expert = tiny<CL_FALSE>,
     .swept = false,
     .fixed_bytes = page_bytes},
    {.name = "libc_calls",
     .description = "only malloc, free, read and write",
     .naive = libc_calls,
     .swept = false,
     .fixed_bytes = page_bytes},
    {.name = "cuda_chain",
     .description = "every step uploads two arrays and downloads into a new one",
     .cuda_naive = cuda_chain,
     .cuda_expert = cuda_chain_resident,
     .default_bytes = 64 * MiB,
     .default_steps = 50},
    offloading({.name = "cuda_offload", .description = "two models of this size take turns on the device"}),
    offloading({.name = "cuda_offload_64m",
                .description = "the same, where gpuvm may use only 64 MiB of the device",
                .setting = "GPUVM_DEVICE_BUDGET=64M"}),
    finished({.name = "cuda_frames",
              .description = "the host fills a new array and reads a new result at every step",
              .cuda_naive = cuda_frames,
              .cuda_expert = cuda_frames_pinned}),
    {.name = "cuda_resident",
     .description = "a hundred times a step, eight small launches and a copy of one word each way",
     .cuda_naive = cuda_resident,
     .swept = false,
     .fixed_bytes = page_bytes,
     .default_bytes = page_bytes,
     .default_steps = 200},
};

// The machine's, or the container's if that is less.
size_t host_memory() {
  size_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (size_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  }
  return bytes;
}

Sample run_on_cuda(void (*version)(CudaWorkspace&), size_t bytes, unsigned steps) {
  CudaWorkspace work(bytes, steps);
  version(work);
  return {.seconds = work.seconds,
          .transfer_rate = static_cast<double>(work.bytes_in_transfers) / work.seconds_in_transfers,
          .checksum = work.checksum,
          .bytes_moved = Counters::now().moved()};
}

}  // namespace

std::span<const Workload> workloads() { return table; }

const Workload& workload_named(std::string_view name) {
  const auto* found = std::find_if(std::begin(table), std::end(table),
                                   [&](const Workload& workload) { return workload.name == name; });
  REQUIRE(found != std::end(table));
  return *found;
}

unsigned allowed_steps(const Workload& workload, size_t bytes, unsigned wanted) {
  if (workload.steps == Steps::any) return wanted;
  if (workload.steps == Steps::one) return 1;
  return std::min<size_t>(wanted, std::min(3 * GiB, host_memory() / 4) / bytes);
}

Sample run_workload(const Workload& workload, bool as_expert, size_t bytes, unsigned steps) {
  if (workload.on_cuda())
    return run_on_cuda(as_expert ? workload.cuda_expert : workload.cuda_naive, bytes, steps);
  const HostMemory naive_memory = workload.allocates ? HostMemory::none : HostMemory::heap;
  Workspace work(bytes, steps, as_expert ? HostMemory::pinned : naive_memory, workload.has_input);
  Sample sample{};
  sample.seconds = seconds_of([&] {
    (as_expert ? workload.expert : workload.naive)(work);
    sample.checksum = work.observed + (workload.allocates ? 0 : weighted_sum(work.state));
  });
  if (work.bytes_in_transfers)
    sample.transfer_rate = static_cast<double>(work.bytes_in_transfers) / work.seconds_in_transfers;
  sample.bytes_moved = Counters::now().moved();
  for (const Words array : work.kept) free(array.data());
  return sample;
}

}  // namespace bench
