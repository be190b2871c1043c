// A front end with no device API behind it. Device memory is host memory, and a command runs only when somebody
// waits for it or for a later one, so that a missing wait shows as wrong bytes.
#pragma once

#include <cstring>
#include <deque>
#include <functional>
#include <mutex>
#include <tuple>
#include <vector>

#include "engine/engine.h"

namespace fake {

using namespace gpuvm;

class InOrderQueue {
 public:
  FenceRef enqueue(std::function<void()> command) {
    const std::lock_guard locked(mutex_);
    commands_.push_back(std::move(command));
    return FenceRef(os::create<Position>(*this, finished_ + commands_.size()));
  }

  void run_up_to(size_t number) {
    const std::lock_guard locked(mutex_);
    for (; finished_ < number && !commands_.empty(); commands_.pop_front(), ++finished_) commands_.front()();
  }
  void finish() { run_up_to(SIZE_MAX); }
  bool holds(const FenceRef& fence) const { return &static_cast<Position*>(fence.native())->queue == this; }

  // The commands that have not run yet never will.
  void fail() {
    const std::lock_guard locked(mutex_);
    failed_ = {finished_ + 1, finished_ + commands_.size() + 1};
    finished_ += commands_.size();
    commands_.clear();
  }

  std::atomic<size_t> polls = 0;

 private:
  struct Position final : Fence {
    Position(InOrderQueue& its_queue, size_t its_number) : queue(its_queue), number(its_number) {}
    bool is_done() override { return ++queue.polls, queue.finished_ >= number && !has_failed(); }
    bool has_failed() override { return queue.failed_.contains(number); }
    bool wait() override { return queue.run_up_to(number), !has_failed(); }
    void* native() override { return this; }
    void destroy() override { os::destroy(this); }

    InOrderQueue& queue;
    size_t number;
  };

  std::mutex mutex_;
  std::deque<std::function<void()>> commands_;
  std::atomic<size_t> finished_ = 0;
  Range failed_;
};

struct Storage final : Buffer {
  Storage(Device& owner, size_t bytes) : Buffer(owner, this, bytes), data(bytes) {}

  bool transfer(CopyQueue&, Direction direction, size_t offset, Range host) override {
    if (direction == Direction::upload)
      memcpy(&data[offset], host.data(), host.size());
    else
      memcpy(host.data(), &data[offset], host.size());
    return true;
  }
  bool copy_from(CopyQueue&, Buffer&, size_t, size_t) override { return false; }
  void destroy() override { os::destroy(this); }

  std::vector<char> data;
};

struct Gpu final : Device {
  struct OwnQueue final : CopyQueue {
    char* allocate_staging(size_t) override { return nullptr; }
    void destroy() override { os::destroy(this); }
  };

  Gpu() { memory_bytes = 1 * GiB; }
  CopyQueue* create_copy_queue() override { return os::create<OwnQueue>(); }
  Buffer* allocate(size_t bytes) override { return is_full ? nullptr : os::create<Storage>(*this, bytes); }
  void* pin(Range) override { return nullptr; }
  void unpin(void*) override {}
  QueuePosition position() override { return 0; }
  bool fence_at(QueuePosition, FenceRef&) override { return true; }

  InOrderQueue queue;
  bool is_full = false;
  uint64_t kernels = 0;
};

// One of the program's.
struct ProgramBuffer {
  std::vector<char> data;
  uint64_t writes = 0;
};

// A Copy that is not linear has its rows packed in the buffer.
class Stream final : public engine::CommandStream {
 public:
  Stream(Gpu& gpu, ProgramBuffer& buffer, const engine::Copy& copy) : gpu_(gpu), buffer_(buffer), copy_(copy) {}

  InOrderQueue* commands = nullptr;  // null: the device's queue
  bool regular = true;
  unsigned commands_until_refusal = UINT32_MAX;
  bool used_own_queue = false, closed_as_done = false;

 private:
  bool is_regular() override { return regular; }
  Device* device() override { return &gpu_; }
  bool await_turn() override { return true; }
  void open(CopyQueue* own_queue) override {
    used_own_queue = own_queue;
    queue = commands = commands ? commands : &gpu_.queue;
  }
  void close(bool done) override { closed_as_done = done; }
  void wait_for(const FenceRef& fence) override {
    refused = refused || fence.has_failed();
    if (!commands->holds(fence)) commands->enqueue([fence] { std::ignore = fence.wait(); });
  }

  bool copy_on_device(Buffer& shadow, size_t shadow_offset, size_t buffer_offset, size_t bytes) override {
    return add(move(at(&shadow, shadow_offset), at(nullptr, buffer_offset), bytes));
  }

  bool copy_shape(Buffer& shadow, size_t shadow_offset) override {
    return copy_on_device(shadow, shadow_offset, 0, copy_.host.payload());
  }

  bool copy_host(Buffer* shadow, size_t offset, Range host, bool blocking) override {
    return add(move(host.data(), at(shadow, offset), host.size())) && (!blocking || last.wait());
  }

  bool mark(Buffer&) override {
    return add([] {});
  }
  engine::Gate* add_gate() override { return nullptr; }  // no command runs by itself, so none could be opened

  void submit() override {}

  std::optional<engine::BufferVersion> buffer_version() override {
    return engine::BufferVersion{buffer_.writes, gpu_.kernels, &buffer_};
  }
  void note_write() override { ++buffer_.writes; }

  char* at(Buffer* shadow, size_t offset) const {
    return &(shadow ? static_cast<Storage*>(shadow)->data : buffer_.data)[offset];
  }

  std::function<void()> move(char* host_side, char* other, size_t bytes) const {
    if (copy_.is_upload()) return [=] { memcpy(other, host_side, bytes); };
    return [=] { memcpy(host_side, other, bytes); };
  }

  bool add(std::function<void()> command) {
    refused = refused || commands_until_refusal-- == 0;
    if (refused) return false;
    last = commands->enqueue(std::move(command));
    if (!first) first = last;
    return true;
  }

  Gpu& gpu_;
  ProgramBuffer& buffer_;
  const engine::Copy& copy_;
};

}  // namespace fake
