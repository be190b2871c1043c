#include "bench/finished.h"

#include <cstdlib>

#include "bench/measure.h"

namespace bench {
namespace {

void read_result(Workspace& work, ConstWords result) { work.observed = digest_with(work.observed, result); }

void process_frame(Workspace& work, Words input, Words output, unsigned step) {
  write_input(input, step);
  work.upload(work.state_buffer, input);
  work.device.stir(work.state_buffer);
  work.download(output, work.state_buffer);
  read_result(work, output);
}

void process_new_frame(Workspace& work, size_t bytes, unsigned step) {
  const Words input = new_array(bytes), output = new_array(bytes);
  process_frame(work, input, output, step);
  free(input.data());
  free(output.data());
}

void fetch_result(Workspace& work, Words output, unsigned step) {
  work.device.fill(work.state_buffer, step);
  work.download(output, work.state_buffer);
  read_result(work, output);
}

Words kept_array(Workspace& work) { return work.kept.emplace_back(new_array(work.bytes)); }

// Between a quarter of the full size and all of it.
size_t resized_words(const Workspace& work, unsigned step) {
  constexpr unsigned steps_per_size = 4;
  const size_t full = words_in(work.bytes);
  return full - scattered(step / steps_per_size, full / 4 * 3);
}

}  // namespace

void frames(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) process_new_frame(work, work.bytes, step);
}

void frames_reused(Workspace& work) {
  const Words input = kept_array(work), output = kept_array(work);
  for (unsigned step = 0; step < work.steps; ++step) process_frame(work, input, output, step);
}

void frames_pinned(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) process_frame(work, work.input, work.state, step);
}

void frames_resized(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step)
    process_new_frame(work, resized_words(work, step) * sizeof(Word), step);
}

void frames_resized_pinned(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) {
    const size_t words = resized_words(work, step);
    process_frame(work, work.input.first(words), work.state.first(words), step);
  }
}

void results(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) {
    const Words output = new_array(work.bytes);
    fetch_result(work, output, step);
    free(output.data());
  }
}

void results_kept(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) fetch_result(work, kept_array(work), step);
}

void results_pinned(Workspace& work) {
  for (unsigned step = 0; step < work.steps; ++step) fetch_result(work, work.state, step);
}

}  // namespace bench
