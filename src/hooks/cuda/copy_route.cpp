#include "hooks/cuda/copy_route.h"

#include "device/cuda/event.h"
#include "engine/policy.h"
#include "hooks/cuda/captures.h"
#include "hooks/cuda/graph_copies.h"
#include "memory/pending_io.h"
#include "memory/registry.h"

namespace gpuvm::hooks::cuda {
namespace {

bool is_ordinary(Range bytes) { return !bytes.empty() && Memory(bytes.begin).type == MemoryType::ordinary; }

// Even if another thread begins a capture.
void wait_for_turn(const ProgramContext& context, Stream stream) {
  const Current relaxed(context);
  await_stream(context, stream);
}

// The driver would wait for the stream with a lock held that a fetch needs: another thread's, or that of a host
// function that touches a linked array.
void wait_outside_driver(const Call& call, HostUse use) {
  const bool is_download = use.access == Access::write;
  const ProgramContext* const context = is_download || !call.names_stream() ? current_context() : nullptr;
  if (!context) return;
  const bool may_fetch = (linked_array_count && context->host_functions) ||
                         (is_download && front_end && front_end.load()->shadow_bytes_on(context->device));
  if (may_fetch && is_ordinary(use.bytes)) wait_for_turn(*context, call.stream());
}

os::Text without_version(std::string_view name) {
  name.remove_suffix(name.size() - std::min(name.find('_'), name.size()));
  return os::Text(name);
}

}  // namespace

CopyRoute::CopyRoute(const Call& call, const Operands& its_operands) : operands(its_operands) {
  const std::optional<Direction> direction = front_end ? operands.direction() : std::nullopt;
  if (!direction) return;
  const bool is_upload = direction == Direction::upload;
  const HostLayout& device = (is_upload ? operands.to : operands.from).layout;
  transfer_ = {{.direction = *direction,
                .host = (is_upload ? operands.from : operands.to).layout,
                .buffer = device.span().data(),
                .linear = device.is_dense(),
                .pageable = true,
                .caller = call.caller()},
               device,
               call.stream(),
               call.names_stream()};
}

std::optional<Bypass> CopyRoute::bypass_at_a_glance() const {
  if (!transfer_) return Bypass::policy_off;
  current_context();  // the sizes that pay depend on the device
  if (const std::optional<Bypass> reason = engine::bypass_by_size(transfer_->host.payload())) return reason;
  if (!operands.is_plain || any_capture()) return Bypass::irregular_call;
  return {};
}

bool CopyRoute::suits_engine() const {
  return transfer_ && !bypass_at_a_glance() && front_end.load()->can_substitute(*transfer_);
}

bool CopyRoute::substitute() {
  if (const std::optional<Bypass> reason = bypass_at_a_glance())
    outcome_ = {false, *reason};
  else if (transfer_)
    outcome_ = front_end.load()->substitute(*transfer_);
  return outcome_.done;
}

void CopyRoute::count() const {
  if (transfer_) engine::count_copy(transfer_->direction, transfer_->host.payload(), outcome_);
}

SettledCopies::SettledCopies(const Call& call, Ordinary ordinary)
    : call_(call), ordinary_(ordinary), is_captured_(is_capturing(call.stream())) {}

void SettledCopies::add(const Operands& operands) {
  if (is_captured_) return leave_to_graph(operands);
  if (operands.from.type != MemoryType::device) add({operands.from.layout.span(), Access::read});
  if (operands.to.type != MemoryType::device) add({operands.to.layout.span(), Access::write});
}

void SettledCopies::add(HostUse use) {
  const bool may_outlast_call = ordinary_ == Ordinary::in_stream_order;
  if (!may_outlast_call) wait_outside_driver(call_, use);
  access_.add(use.bytes, use.access);
  // A linked array may lie in memory that the program has pinned.
  if (call_.names_stream() && (any_linked_array(use.bytes) ? may_outlast_call || !is_ordinary(use.bytes)
                                                           : may_outlast_call && is_ordinary(use.bytes)))
    unfinished_.push_back(use);
}

void SettledCopies::note_enqueued() {
  ProgramContext* const context = unfinished_.empty() ? nullptr : current_context();
  if (!context) return;
  const FenceRef fence = record_for_any_driver(*context, call_.stream());
  if (!fence) return wait_for_turn(*context, call_.stream());
  for (const auto& [bytes, access] : unfinished_)
    pending_io::add({context, bytes, access,
                     any_linked_array(bytes) ? pending_io::Kind::linked : pending_io::Kind::ordinary, fence});
}

CopyScope::CopyScope(const Call& call)
    : CallScope(recording ? without_version(call.function.name).c_str() : "") {}

}  // namespace gpuvm::hooks::cuda
