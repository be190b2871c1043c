#include "rig/scene.h"

#include <sched.h>

#include <csignal>
#include <fstream>

namespace support {
namespace {

Rig* the_rig = nullptr;

std::unique_ptr<Rig> open_rig(const Mode& chosen) {
  if (chosen.is(mode::mock_cuda)) use_mock_cuda();
  if (chosen.is(mode::cuda)) return cuda_rig();
  if (chosen.is(mode::opencl_two_contexts)) return opencl_rig(OpenclLayout::two_contexts);
  return opencl_rig(chosen.is(mode::opencl_out_of_order) ? OpenclLayout::out_of_order
                                                         : OpenclLayout::one_context);
}

void set_up(const CaseOptions& options) {
  the_rig = open_rig(current_mode()).release();
  if (!the_rig) skip("there is no CUDA device");
  std::vector<void*>& queues = the_rig->main_queues;
  if (!options.calls_init) gpuvm::check(gpuvm_init(queues.size(), queues.data(), the_rig->api));
}

const Suite suite(mode::opencl_remap | mode::opencl_two_contexts | mode::opencl_out_of_order |
                      mode::mock_cuda_remap | mode::cuda_remap,
                  set_up);

}  // namespace

Rig& rig() { return *the_rig; }

void need_two_devices() {
  if (rig().main_queues.size() < 2) skip("there is only one device");
}

Array patterned(size_t bytes, Word seed) {
  Array words(words_in(bytes));
  fill(words, seed);
  return words;
}

void stir(Queue queue, gpuvm::Link<Word>& words) {
  gpuvm::with(
      queue, [&](Word* both) { rig().stir(queue, words.size(), both, both); }, update(words));
}

void copy(Queue queue, gpuvm::Link<Word>& to, const gpuvm::Link<Word>& from) {
  const gpuvm::Use out(queue, write(to));
  const gpuvm::Use in(queue, read(from));
  rig().stir(queue, from.size(), out.buffer(), in.buffer(), 0);
}

int error_of(const std::function<void()>& work) try {
  work();
  return 0;
} catch (const gpuvm::Error& error) {
  return error.code();
}

// Inside gpuvm's handler a thread has SIGSEGV blocked, and only there.
void wait_until_faulted(pid_t thread) {
  for (bool asleep = false, in_handler = false; !asleep || !in_handler; sched_yield()) {
    std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with("State:")) asleep = line.find("sleeping") != std::string::npos;
      if (line.starts_with("SigBlk:"))
        in_handler = std::stoull(line.substr(7), nullptr, 16) & 1 << (SIGSEGV - 1);
    }
  }
}

}  // namespace support
