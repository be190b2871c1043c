#include "bench/cuda_habits.h"

#include <array>
#include <cstdlib>

#include "bench/workspace.h"

namespace bench {
namespace {

constexpr size_t layer_count = 32;
using Model = std::array<Words, layer_count>;

// The models share the device's arrays, as they do under a caching allocator.
struct Pipeline {
  Pipeline(const CudaWorkspace& work, Words (*allocate)(size_t))
      : layer_bytes(work.bytes / layer_count), state(CudaWorkspace::device_array(layer_bytes)) {
    Word seed = 0;
    for (Model& model : models)
      for (Words& layer : model) layer = fill(allocate(layer_bytes), ++seed);
    for (DeviceWords& layer : on_device) layer = CudaWorkspace::device_array(layer_bytes);
  }

  template <class Turn>
  void time_turns(CudaWorkspace& work, Turn turn) {
    const Words result = fill(new_array(layer_bytes), 0);
    work.time([&] {
      work.upload(state, result);
      for (unsigned step = 0; step < work.steps; ++step) turn(models[step % models.size()]);
      work.download(result, state);
      return weighted_sum(result);
    });
    free(result.data());
  }

  void forward(const CudaWorkspace& work) const {
    for (const DeviceWords layer : on_device) work.add(state, layer);
  }

  size_t layer_bytes;
  DeviceWords state;
  std::array<Model, 2> models;
  std::array<DeviceWords, layer_count> on_device{};
};

uint64_t process_frame(CudaWorkspace& work, DeviceWords frame, Words input, Words output, uint64_t digest) {
  write_input(input, digest);
  work.upload(frame, input);
  work.add(frame, frame);
  work.download(output, frame);
  return digest_with(digest, output);
}

}  // namespace

void cuda_chain(CudaWorkspace& work) {
  const DeviceWords sum = CudaWorkspace::device_array(work.bytes),
                    term = CudaWorkspace::device_array(work.bytes);
  Words state = fill(new_array(work.bytes), 1);
  const Words input = fill(new_array(work.bytes), 2);
  work.time([&] {
    for (unsigned step = 0; step < work.steps; ++step) {
      work.upload(sum, state);
      work.upload(term, input);
      work.add(sum, term);
      const Words result = new_array(work.bytes);
      work.download(result, sum);
      free(state.data());
      state = result;
    }
    return weighted_sum(state);
  });
  free(state.data());
  free(input.data());
}

void cuda_chain_resident(CudaWorkspace& work) {
  const DeviceWords sum = CudaWorkspace::device_array(work.bytes),
                    term = CudaWorkspace::device_array(work.bytes);
  const Words state = fill(CudaWorkspace::pinned_array(work.bytes), 1);
  const Words input = fill(CudaWorkspace::pinned_array(work.bytes), 2);
  work.time([&] {
    work.upload(sum, state);
    work.upload(term, input);
    for (unsigned step = 0; step < work.steps; ++step) work.add(sum, term);
    work.download(state, sum);
    return weighted_sum(state);
  });
}

void cuda_offload(CudaWorkspace& work) {
  Pipeline pipeline(work, new_array);
  pipeline.time_turns(work, [&](Model& model) {
    for (size_t layer = 0; layer < layer_count; ++layer) {
      work.upload(pipeline.on_device[layer], model[layer]);
      free(model[layer].data());
    }
    pipeline.forward(work);
    for (size_t layer = 0; layer < layer_count; ++layer) {
      model[layer] = new_array(pipeline.layer_bytes);
      work.download(model[layer], pipeline.on_device[layer]);
    }
  });
  for (const Model& model : pipeline.models)
    for (const Words layer : model) free(layer.data());
}

// The host keeps its copy of the weights, so nothing comes back.
void cuda_offload_pinned(CudaWorkspace& work) {
  Pipeline pipeline(work, CudaWorkspace::pinned_array);
  pipeline.time_turns(work, [&](const Model& model) {
    for (size_t layer = 0; layer < layer_count; ++layer)
      CudaWorkspace::start_upload(pipeline.on_device[layer], model[layer]);
    pipeline.forward(work);
  });
}

void cuda_frames(CudaWorkspace& work) {
  const DeviceWords frame = CudaWorkspace::device_array(work.bytes);
  work.time([&] {
    uint64_t digest = 1;
    for (unsigned step = 0; step < work.steps; ++step) {
      const Words input = new_array(work.bytes), output = new_array(work.bytes);
      digest = process_frame(work, frame, input, output, digest);
      free(input.data());
      free(output.data());
    }
    return digest;
  });
}

void cuda_frames_pinned(CudaWorkspace& work) {
  const DeviceWords frame = CudaWorkspace::device_array(work.bytes);
  const Words input = CudaWorkspace::pinned_array(work.bytes), output = CudaWorkspace::pinned_array(work.bytes);
  work.time([&] {
    uint64_t digest = 1;
    for (unsigned step = 0; step < work.steps; ++step)
      digest = process_frame(work, frame, input, output, digest);
    return digest;
  });
}

void cuda_resident(CudaWorkspace& work) {
  constexpr unsigned rounds_per_step = 100, launches_per_round = 8;
  const DeviceWords sum = CudaWorkspace::device_array(work.bytes),
                    term = CudaWorkspace::device_array(work.bytes);
  const Words host = fill(new_array(work.bytes), 1), word = host.first(1);
  work.upload(sum, host);
  work.upload(term, host);
  work.time([&] {
    uint64_t digest = 0;
    for (unsigned round = 0; round < work.steps * rounds_per_step; ++round) {
      word[0] = round;
      work.upload(term, word);
      for (unsigned launch = 0; launch < launches_per_round; ++launch) work.add(sum, term);
      work.download(word, sum);
      digest = digest_with(digest, word);
    }
    return digest;
  });
  free(host.data());
}

}  // namespace bench
