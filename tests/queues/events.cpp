#include "rig/scene.h"

using namespace support;
using gpuvm::Event;

namespace {

constexpr size_t count = 1024, bytes = count * sizeof(Word);

void* buffer_holding(Queue queue, Word seed) {
  std::vector<Word> words(count);
  void* buffer = rig().new_buffer(bytes, queue.device);
  rig().upload(queue, buffer, fill(words, seed));
  return buffer;
}

std::vector<Word> contents(Queue queue, void* buffer) {
  std::vector<Word> words(count);
  rig().download(queue, words, buffer);
  return words;
}

// Keeps the queue's own kernels in order, which an out-of-order queue does not.
Event checkpoint(Queue queue) {
  Event event = queue.record();
  queue.wait_for(event);
  return event;
}

}  // namespace

// The buffers are not linked, so nothing but the events orders the kernels.
CASE(events, order_eight_queues) {
  struct Lane {
    Queue queue;
    void* result;
    Gate before_a{};
    Event after_a{}, after_b{}, before_c{};
  };
  std::vector<Lane> lanes;
  std::vector<void*> inputs;
  for (Word seed = 0; seed < Rig::terms; ++seed) {
    lanes.push_back({rig().new_queue(), rig().new_buffer(bytes)});
    inputs.push_back(buffer_holding(lanes.back().queue, seed));
  }
  for (size_t index = 0; index < lanes.size(); ++index) {
    Lane& lane = lanes[index];
    lane.before_a = rig().gate(lane.queue);
    rig().stir(lane.queue, count, inputs[index], inputs[index]);
    lane.after_a = checkpoint(lane.queue);
    rig().stir(lane.queue, count, lane.result, inputs[index]);
    lane.after_b = checkpoint(lane.queue);
  }
  for (Lane& lane : lanes) {
    for (const Lane& other : lanes) lane.queue.wait_for(other.after_a);
    lane.before_c = lane.queue.record();
    rig().gather(lane.queue, count, lane.result, inputs);
  }

  for (const Lane& lane : lanes) {
    for (const Lane& other : lanes) REQUIRE(!other.before_c.done());
    REQUIRE(!lane.after_a.done());
    lane.before_a();
    lane.after_b.wait();  // while every later A is still held back
  }
  for (Word seed = 0; seed < Rig::terms; ++seed) {
    const std::vector<Word> result = contents(lanes[seed].queue, lanes[seed].result);
    for (size_t index = 0; index < count; ++index) {
      Word sum = stirred(pattern(index, seed), 2);
      for (Word term = 0; term < Rig::terms; ++term) sum += stirred(pattern(index, term));
      REQUIRE_THAT(result[index], ==, stirred(sum));
    }
  }
}

CASE(events, all_hold_a_queue_that_waits_for_several) {
  const Queue held = rig().new_queue(), idle = rig().new_queue(), waiting = rig().new_queue();
  void* buffer = buffer_holding(waiting, 1);
  void* other = buffer_holding(idle, 1);
  const Gate open = rig().gate(held);
  waiting.wait_for(held.record());
  waiting.wait_for(idle.record());
  rig().stir(waiting, count, buffer, buffer);
  const Event stirred_once = waiting.record();

  rig().stir(idle, count, other, other);  // a later kernel, which the first must not have beaten
  REQUIRE(holds(contents(idle, other), 1, 1));
  REQUIRE(holds(contents(idle, buffer), 1));
  open();
  stirred_once.wait();
  REQUIRE(holds(contents(idle, buffer), 1, 1));
}

CASE(events, order_queues_of_two_devices) {
  need_two_devices();
  const Queue first = rig().new_queue(0), second = rig().new_queue(1);
  void* buffer = buffer_holding(second, 1);
  const Gate open = rig().gate(first);
  second.wait_for(first.record());  // and the event is released
  rig().stir(second, count, buffer, buffer);
  const Event stirred_once = second.record();

  REQUIRE(holds(contents(rig().new_queue(1), buffer), 1));
  REQUIRE(!stirred_once.done());
  open();
  stirred_once.wait();
  REQUIRE(holds(contents(second, buffer), 1, 1));
}

// There are more of them than gpuvm would start threads.
CASE(events, many_waits_hold_up_no_fault) {
  need_two_devices();
  const Queue first = rig().new_queue(0), second = rig().new_queue(1);
  Array words = patterned(1 * MiB, 1);
  stir(rig().new_queue(0), words);
  const Gate open = rig().gate(first);
  const Event held = first.record();
  for (int wait = 0; wait < 300; ++wait) second.wait_for(held);
  const Event after = second.record();
  REQUIRE(holds(words, 1, 1));
  REQUIRE(!after.done());
  open();
  after.wait();
}

CASE(events, refuse_bad_input) {
  void* const queue = rig().new_queue().handle;
  gpuvm_event event = nullptr, successor = nullptr;
  REQUIRE_THAT(gpuvm_event_record(0, queue, nullptr), ==, GPUVM_ENULL);
  REQUIRE_THAT(gpuvm_event_record(7, queue, &event), ==, GPUVM_EARG);
  REQUIRE_THAT(gpuvm_event_record(GPUVM_ALL_DEVICES, queue, &event), ==, GPUVM_EARG);
  if (rig().api == GPUVM_OPENCL) REQUIRE_THAT(gpuvm_event_record(0, nullptr, &event), ==, GPUVM_ENULL);
  REQUIRE(!event);
  REQUIRE_THAT(gpuvm_event_wait(nullptr), ==, GPUVM_ENULL);
  REQUIRE_THAT(gpuvm_queue_wait(0, queue, nullptr), ==, GPUVM_ENULL);
  REQUIRE_THAT(gpuvm_event_release(nullptr), ==, 0);

  REQUIRE_THAT(gpuvm_event_record(0, queue, &event), ==, 0);
  REQUIRE_THAT(gpuvm_event_release(event), ==, 0);
  REQUIRE_THAT(gpuvm_event_record(0, queue, &successor), ==, 0);
  REQUIRE_THAT(gpuvm_event_query(event), ==, GPUVM_EARG);
  REQUIRE_THAT(gpuvm_queue_wait(0, queue, event), ==, GPUVM_EARG);
  REQUIRE_THAT(gpuvm_event_release(event), ==, GPUVM_EARG);
  REQUIRE_THAT(gpuvm_event_wait(successor), ==, 0);
  REQUIRE_THAT(gpuvm_event_query(successor), ==, 1);
}
