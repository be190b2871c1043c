#include "engine/direct_copy.h"

#include "device/continuation.h"
#include "engine/policy.h"
#include "engine/queue_lock.h"
#include "engine/shadowed_array.h"
#include "memory/device_cache.h"
#include "memory/pending_io.h"
#include "memory/settle.h"

namespace gpuvm::engine {
namespace {

// A shadow that belongs to no array, for the length of one copy.
class Bounce {
 public:
  explicit Bounce(Replica& shadow) : visit_(shadow.device()), shadow_(&shadow) { ++visit_->lent_replicas; }
  Bounce(Bounce&& other) noexcept
      : visit_(std::move(other.visit_)), shadow_(std::exchange(other.shadow_, nullptr)) {}
  ~Bounce() {
    if (!shadow_) return;
    add_spare(*shadow_);
    --visit_->lent_replicas;
  }

  Buffer& buffer() const { return shadow_->buffer; }

  // It was idle, or busy in this queue alone.
  void note_commands(const CommandStream& stream) const {
    if (stream.last) shadow_->note({0, buffer().size}, Access::write, stream.last, stream.in_order_queue());
  }

 private:
  DeviceVisit visit_;
  Replica* shadow_;
};

bool copy_on_device(const Copy& copy, CommandStream& stream, Buffer& bounce) {
  const bool enqueued = copy.linear ? stream.copy_on_device(bounce, 0, copy.offset, copy.host.payload())
                                    : stream.copy_shape(bounce, 0);
  if (copy.is_upload()) stream.note_write();
  return enqueued;
}

// Whether the program's queue can do it all. A driver may read a small upload as it is enqueued, so the bytes
// around the pin have to be final.
bool suits_queue(const Copy& copy, const Pinned& pinned) {
  const Range bytes = copy.host.span(), inside = pinned.part_of(bytes, copy.direction);
  if (!copy.host.is_dense() || inside.size() < bytes.size() - bytes.size() / 8) return false;
  return inside == bytes || !copy.is_upload() ||
         (!any_callback_due() && pending_io::busy_part(bytes, Access::write).empty());
}

bool enqueue_pinned(const Copy& copy, CommandStream& stream, const Bounce& bounce, const Pinned& pinned) {
  if (!copy.is_upload()) copy_on_device(copy, stream, bounce.buffer());
  copy_host_pinned(copy, stream, bounce.buffer(), 0, copy.host.span(), pinned);
  if (copy.is_upload()) copy_on_device(copy, stream, bounce.buffer());
  bounce.note_commands(stream);
  return !stream.refused;
}

// Workers move the bytes between the two commands.
bool enqueue_staged(const Copy& copy, CommandStream& stream, Bounce bounce, PinInUse pin) {
  Buffer& buffer = bounce.buffer();
  const bool began = copy.is_upload() ? stream.mark(buffer) : copy_on_device(copy, stream, buffer);
  const FenceRef turn = stream.last;
  Gate* const gate = began ? stream.add_gate() : nullptr;
  const bool ended = gate && (copy.is_upload() ? copy_on_device(copy, stream, buffer) : stream.mark(buffer));
  bounce.note_commands(stream);
  if (!ended) {
    if (gate) gate->open(true);
    return false;
  }
  stream.submit();
  run_after(only(turn), [direction = copy.direction, host = copy.host, gate, bounce = std::move(bounce),
                         pin = std::move(pin)](bool has_turn) mutable {
    const Bounce used = std::move(bounce);
    const PinInUse held = std::move(pin);
    gate->open(has_turn && transfer_packed(used.buffer(), direction, host, held.get()));
    return true;
  });
  return true;
}

// It needs no shadow, so it also serves a device that is full.
void copy_in_turn(const Copy& copy, CommandStream& stream, const Device& device, Outcome& outcome) {
  const Range bytes = copy.host.span();
  const PinInUse pin = copy.host.is_dense() ? PinInUse(device, bytes) : PinInUse();
  if (Buffer* const buffer = stream.hold_queue();
      buffer && transfer_packed(*buffer, copy.direction, copy.host, pin.get()))
    outcome = {true, outcome.why_not, true, pin.get().part_of(bytes, copy.direction).size()};
}

}  // namespace

void copy_directly(const Copy& copy, CommandStream& stream, Device& device,
                   std::optional<DevicesInUse>& devices, Outcome& outcome) {
  const Range bytes = copy.host.span();
  const size_t payload = copy.host.payload();
  if (!is_worth_staging(copy) && !suits_queue(copy, PinInUse(device, bytes).get())) return;

  devices.reset();  // settling may wait for a kernel
  HostAccess access;
  access.add(bytes, copy.host_access());
  if (!stream.resume(devices, device) || protection_bars ||
      (any_callback_due() && !device.works_beside_callbacks()))
    return;
  if (copy.pageable) return copy_in_turn(copy, stream, device, outcome);
  Replica* const shadow =
      obtain_replica(device, {payload, 2 * payload, false, Shadow::make, stream.in_order_queue()});
  if (!shadow) return;
  PinInUse pin = copy.host.is_dense() ? PinInUse(device, bytes) : PinInUse();
  const Pinned pinned = pin.get();
  bool enqueued = false;
  {
    const Enqueuing enqueuing(stream.queue);
    enqueued = suits_queue(copy, pinned)
                   ? enqueue_pinned(copy, stream, Bounce(*shadow), pinned)
                   : enqueue_staged(copy, stream, Bounce(*shadow), std::exchange(pin, {}));
  }
  stream.submit();
  if (stream.last && !copy.blocking) {
    pending_io::add({stream.queue, bytes, copy.host_access(), pending_io::Kind::ordinary, stream.last});
    pin.keep_until(stream.last);
  }
  if (!copy.creates_buffer) devices.reset();
  const bool succeeded = !copy.blocking || stream.last.wait();
  if (enqueued && succeeded)
    outcome = {true, outcome.why_not, true, pinned.part_of(bytes, copy.direction).size()};
}

bool copy_host_pinned(const Copy& copy, CommandStream& stream, Buffer& own, size_t offset, Range host,
                      const Pinned& pinned) {
  const Range inside = pinned.part_of(host, copy.direction);
  const auto [below, above] = host.around(inside);
  const auto enqueue = [&](Range part, Range named) {
    return part.empty() || stream.copy_host(&own, offset + (part.begin - host.begin), named, false);
  };
  return enqueue(inside, pinned.alias_of(inside)) && enqueue(below, below) && enqueue(above, above);
}

}  // namespace gpuvm::engine
