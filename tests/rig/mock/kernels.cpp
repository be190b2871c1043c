// The kernels of rig/cuda_kernels.h, by name: the mock reads no PTX.
#include <sys/uio.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <string>

#include "memory.h"
#include "support/unguarded.h"
#include "support/words.h"

namespace mock {
namespace {

using support::Word;

// As a device would, this meets the protection of ordinary memory with an error, and not with a signal.
bool reach_ordinary(long call, Address address, void* other, size_t bytes) {
  const iovec here{other, bytes}, there{reinterpret_cast<void*>(address), bytes};
  return kernels_reach_ordinary_memory() &&
         support::unguarded_call(call, getpid(), &here, 1, &there, 1, 0) == static_cast<long>(bytes);
}

void reach(bool stores, Address address, Word* words, size_t count) {
  const size_t bytes = count * sizeof(Word);
  auto* const other = reinterpret_cast<char*>(words);
  if (const RegionPointer region = region_at(address); region && region->covers(address, bytes))
    stores ? region->write(address, other, bytes) : region->read(address, other, bytes);
  else if (!reach_ordinary(stores ? SYS_process_vm_writev : SYS_process_vm_readv, address, other, bytes))
    sticky_error = illegal_address;
}

struct Launch {
  // Stores what `compute` leaves in each piece of the first buffer. The pieces start as zeros.
  template <class Compute>
  void for_each_piece(Compute compute) const {
    for (size_t first = 0; first < items && !sticky_error; first += piece_words) {
      Piece piece{};
      const size_t count = std::min(piece_words, items - first);
      compute(piece, first, count);
      reach(true, buffers[0] + first * sizeof(Word), piece.data(), count);
    }
  }

  std::atomic<Word>& flag() const { return *reinterpret_cast<std::atomic<Word>*>(buffers[0]); }

  static constexpr size_t piece_words = 4096;
  using Piece = std::array<Word, piece_words>;

  size_t items;
  std::vector<Address> buffers;
  Word value;
};

struct Kernel {
  size_t buffer_count;  // the count of items and a word follow them
  void (*run)(const Launch&);
};

void stir_sum(const Launch& launch, size_t first_term) {
  const Word offset = support::stirred(0, launch.value), factor = support::stirred(1, launch.value) - offset;
  launch.for_each_piece([&](Launch::Piece& sums, size_t first, size_t count) {
    for (size_t term = first_term; term < launch.buffers.size(); ++term) {
      Launch::Piece words{};
      reach(false, launch.buffers[term] + first * sizeof(Word), words.data(), count);
      for (size_t index = 0; index < count; ++index) sums[index] += words[index];
    }
    for (size_t index = 0; index < count; ++index) sums[index] = sums[index] * factor + offset;
  });
}

void fill(const Launch& launch) {
  launch.for_each_piece([&](Launch::Piece& words, size_t first, size_t count) {
    for (size_t index = 0; index < count; ++index)
      words[index] = support::pattern(launch.buffers[1] + first + index, launch.value);
  });
}

void spin(const Launch& launch) {
  while (!launch.flag() && !sticky_error) std::this_thread::sleep_for(std::chrono::microseconds(200));
}

void dawdle(const Launch& launch) {
  std::this_thread::sleep_for(std::chrono::microseconds(launch.value));
  launch.flag() = 1;
}

size_t offset_of(const Kernel& kernel, size_t index) {
  const size_t buffers = std::min(index, kernel.buffer_count);
  return buffers * sizeof(Address) + (index - buffers) * sizeof(Word);
}

const void* parameter(const KernelNode& node, size_t index) {
  if (node.parameters) return node.parameters[index];
  const void* const* key = node.packed;
  while (reinterpret_cast<uintptr_t>(*key) != packed_bytes) key += 2;
  return static_cast<const char*>(key[1]) + offset_of(*static_cast<const Kernel*>(node.kernel), index);
}

int launch_kernel(const KernelNode& node, Stream* stream) {
  TRY(try_context());
  TRY(try_naming(stream));
  if (stream->context != current()) return invalid_handle;
  const ContextLock lock(current()->calls_mutex);
  Command command;
  TRY(kernel_command(node, command));
  return enqueue(stream, command);
}

// Outlives exit handlers.
const auto& kernels =
    *new std::map<std::string, Kernel>{{"stir", {2, [](const Launch& launch) { stir_sum(launch, 1); }}},
                                       {"gather", {9, [](const Launch& launch) { stir_sum(launch, 0); }}},
                                       {"add", {2, [](const Launch& launch) { stir_sum(launch, 0); }}},
                                       {"fill", {2, fill}},
                                       {"spin", {1, spin}},
                                       {"dawdle", {1, dawdle}},
                                       {"fail", {1, [](const Launch&) { sticky_error = launch_failed; }}}};

}  // namespace

int kernel_command(const KernelNode& node, Command& command) {
  const ContextLock lock(current()->calls_mutex);
  const TouchingMemory touching;
  const auto* const kernel = static_cast<const Kernel*>(node.kernel);
  if (!kernel) return invalid_handle;
  if (!node.parameters == !node.packed) return invalid_value;
  const auto word = [&](size_t index) {
    return *static_cast<const Word*>(parameter(node, kernel->buffer_count + index));
  };
  Launch launch{word(0), {}, word(1)};
  for (size_t index = 0; index < kernel->buffer_count; ++index)
    launch.buffers.push_back(*static_cast<const Address*>(parameter(node, index)));
  command = [run = kernel->run, launch] { run(launch); };
  return success;
}

extern "C" {

int cuModuleLoadData(Context** module, const char* image) {
  TRY(try_context());
  const ContextLock lock(current()->calls_mutex);
  const TouchingMemory touching;
  return image && strlen(image) > 0 ? answer(module, current()) : invalid_value;
}

int cuModuleUnload(Context*) { return try_context(); }

int cuModuleGetFunction(const Kernel** kernel, Context*, const char* name) {
  return kernels.contains(name) ? answer(kernel, &kernels.at(name)) : not_found;
}

int cuFuncGetParamInfo(const Kernel* kernel, size_t index, size_t* offset, size_t* bytes) {
  if (!kernel || index >= kernel->buffer_count + 2) return invalid_value;
  answer(bytes, index < kernel->buffer_count ? sizeof(Address) : sizeof(Word));
  return answer(offset, offset_of(*kernel, index));
}

int cuLaunchKernel(const Kernel* kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   Stream* stream, const void* const* parameters, const void* const* packed) {
  return launch_kernel({kernel, {}, parameters, packed}, stream);
}

int cuLaunchKernelEx(const LaunchConfiguration* configuration, const Kernel* kernel,
                     const void* const* parameters, const void* const* packed) {
  if (!configuration) return invalid_value;
  return launch_kernel({kernel, {}, parameters, packed}, static_cast<Stream*>(configuration->stream));
}

}  // extern "C"

}  // namespace mock
