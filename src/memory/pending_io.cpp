#include "memory/pending_io.h"

#include <tuple>

#include "device/opencl/event.h"
#include "device/transfer.h"
#include "hooks/callback_thread.h"
#include "hooks/opencl/call.h"
#include "memory/lifecycle.h"
#include "os/pages.h"

namespace gpuvm::preload::in_flight {
namespace {

struct Command {
  cl_command_queue queue;
  Range bytes;
  Access access;
  bool is_edge;
  uint64_t number;
  FenceRef fence;

  bool needs(Range part, Access at_least) const { return access >= at_least && bytes.overlaps(part); }
  bool is_over() const { return fence && opencl::status_of(opencl::event_of(fence)) <= CL_COMPLETE; }
};

constexpr size_t few = 64;

constinit os::Mutex mutex(os::Rank::in_flight);
constinit os::NeverDestroyed<os::Vector<Command>> commands;
constinit std::atomic<uint64_t> last_number = 0;
constinit std::atomic<bool> any = false;
constinit size_t prune_at = few;

// No fault and no guard takes this lock, so it need not keep signals away, which would double a small
// command's cost.
struct Guard {
  Guard() { mutex.lock(); }
  Guard(const Guard&) = delete;
  ~Guard() {
    any = !commands->empty();
    mutex.unlock();
  }
};

template <class Predicate>
void give_fences(Predicate wanted) {
  for (Command& command : *commands) {
    if (command.fence || !wanted(command)) continue;
    const FenceRef marker = opencl::enqueue_marker(command.queue);
    for (Command& other : *commands)
      if (!other.fence && other.queue == command.queue) other.fence = marker;
  }
}

template <class Predicate>
void wait_for(Predicate wanted) {
  os::Vector<FenceRef> fences;
  {
    const Guard guard;
    give_fences(wanted);
    for (const Command& command : *commands)
      if (wanted(command)) fences.push_back(command.fence);
  }
  if (fences.empty()) return;
  const DeviceWait waiting;
  for (const FenceRef& fence : fences) std::ignore = fence.wait();
}

void record(cl_command_queue queue, Range bytes, Access access, FenceRef fence, bool is_edge) {
  if (bytes.empty() || in_forked_child()) return;
  const Guard guard;
  const auto is_same = [&](const Command& command) {
    return !command.fence && command.queue == queue && command.bytes == bytes && command.access == access;
  };
  if (Command* same = fence ? nullptr : commands->find_if(is_same)) {
    same->number = ++last_number;
    return;
  }
  if (commands->size() >= prune_at) {
    commands->erase_if([](const Command& command) { return command.is_over(); });
    give_fences([](const Command&) { return true; });
    prune_at = commands->size() + std::max(few, commands->size() / 2);
  }
  commands->push_back({queue, bytes, access, is_edge, ++last_number, std::move(fence)});
}

}  // namespace

void add(cl_command_queue queue, Range bytes, Access access, FenceRef fence) {
  record(queue, bytes, access, std::move(fence), false);
}

void add_edge(cl_command_queue queue, Range bytes, Access access, FenceRef fence) {
  record(queue, bytes, access, std::move(fence), true);
}

void wait_for_downloaded_edges(Range bytes) {
  if (any && !in_forked_child())
    wait_for([&](const Command& command) { return command.is_edge && command.needs(bytes, Access::write); });
}

Range busy_part(Range pages, Access at_least) {
  if (!any) return {};
  const Guard guard;
  const auto matters = [&](const Command& command) { return command.needs(pages, at_least); };
  give_fences(matters);
  commands->erase_if([&](const Command& command) { return matters(command) && command.is_over(); });
  Range hull;
  for (const Command& command : *commands)
    if (matters(command)) hull = hull.hull(command.bytes);
  return hull.empty() ? hull : hull.outer(os::page_size()).clip(pages);
}

void wait_in(cl_command_queue queue, Range pages, Access at_least) {
  if (any)
    wait_for([&](const Command& command) { return command.queue == queue && command.needs(pages, at_least); });
}

cl_int finish(cl_command_queue queue) {
  const uint64_t before = last_number;
  const cl_int error = wait_in_driver(api(queue).clFinish, queue);
  catch_up_on_callbacks();
  if (error != CL_SUCCESS || !any || in_forked_child()) return error;
  const Guard guard;
  commands->erase_if(
      [&](const Command& command) { return command.queue == queue && command.number <= before; });
  return error;
}

void fence_all() {
  if (!any || in_forked_child()) return;
  const Guard guard;
  give_fences([](const Command&) { return true; });
}

void before_release(cl_command_queue queue) {
  if (!any) return;
  const Guard guard;
  give_fences([&](const Command& command) { return command.queue == queue; });
}

void end_context(cl_context context, bool may_wait) {
  const auto is_its = [&](const Command& command) {
    return command.fence && info<cl_context>(opencl::event_of(command.fence), CL_EVENT_CONTEXT) == context;
  };
  if (may_wait) wait_for(is_its);
  const Guard guard;
  commands->erase_if([](const Command& command) { return command.is_over(); });
}

}  // namespace gpuvm::preload::in_flight
