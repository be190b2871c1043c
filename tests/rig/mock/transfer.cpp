#include "transfer.h"

#include <cstring>

namespace mock {
namespace {

std::atomic<size_t> ordinary_bytes = 0;

// An asynchronous upload of more than this waits for its stream.
constexpr size_t staging_bytes = 2 << 20;

// Null for ordinary memory, as which counts a range that is registered only in part.
RegionPointer region_of(const Transfer& transfer, const Transfer::End& end) {
  RegionPointer region = region_at(end.first);
  return region && region->covers(end.first, transfer.span(end)) ? region : nullptr;
}

bool is_valid(const Transfer& transfer, const Transfer::End& end) {
  if (region_of(transfer, end)) return true;
  const RegionPointer region = region_at(end.first);
  return end.may_be_ordinary && end.first && end.first < first_device_address && (!region || !region->view);
}

void copy_row(const Region* target, Address to, const Region* source, Address from, size_t bytes) {
  const auto view = [](const Region* region, Address address) {
    if (!region) return reinterpret_cast<char*>(address);
    return region->view ? region->view.get() + (address - region->begin) : nullptr;
  };
  char *const to_view = view(target, to), *const from_view = view(source, from);
  if (to_view && from_view) return void(memmove(to_view, from_view, bytes));
  if (to_view) return source->read(from, to_view, bytes);
  if (from_view) return target->write(to, from_view, bytes);
  const std::shared_ptr<char> between = new_bytes(bytes);
  source->read(from, between.get(), bytes);
  target->write(to, between.get(), bytes);
}

void copy_rows(const Transfer& transfer, const Region* target, const Region* source) {
  for (size_t slice = 0; slice < transfer.depth; ++slice) {
    for (size_t row = 0; row < transfer.height; ++row) {
      const auto at = [&](const Transfer::End& end) {
        return end.first + slice * end.slice_pitch + row * end.row_pitch;
      };
      copy_row(target, at(transfer.to), source, at(transfer.from), transfer.width);
    }
  }
}

void run(const Transfer& transfer) {
  const RegionPointer target = region_of(transfer, transfer.to), source = region_of(transfer, transfer.from);
  if (transfer.validate()) die("memory was freed before a copy that names it");
  if (target && source) return copy_rows(transfer, target.get(), source.get());
  const TouchingMemory touching;
  ordinary_bytes += transfer.payload();
  copy_rows(transfer, target.get(), source.get());
}

// Reads the source now, and leaves the rest to the stream.
int stage_upload(const Transfer& transfer, Stream* stream) {
  const std::shared_ptr<char> staging = new_bytes(transfer.payload());
  if (!staging) return out_of_memory;
  Transfer first = transfer, second = transfer;
  first.to = second.from = {reinterpret_cast<Address>(staging.get()), true, transfer.width,
                            transfer.width * transfer.height};
  run(first);
  return enqueue(stream, [second, staging] {
    const RegionPointer target = region_of(second, second.to);
    if (!target) die("memory was freed before a copy that names it");
    copy_rows(second, target.get(), nullptr);
  });
}

int describe_side(const Side3D& side, const Copy3D& copy, Transfer::End& end) {
  size_t pitch = side.pitch, rows = side.height;
  switch (side.type) {
    case host_memory: end.first = reinterpret_cast<Address>(side.host); break;
    case device_memory:
    case unified_memory: end.first = side.device; break;
    case array_memory: {
      const auto* array = static_cast<const Array*>(side.array);
      if (!array) return invalid_value;
      end.first = array->address, pitch = array->row_bytes, rows = array->rows;
      break;
    }
    default: return invalid_value;
  }
  if (copy.height * copy.depth > 1 && pitch < side.x + copy.width) return invalid_value;
  if (copy.depth > 1 && rows < side.y + copy.height) return invalid_value;
  end = {end.first + (side.z * rows + side.y) * pitch + side.x, side.type != device_memory, pitch,
         pitch * rows};
  return success;
}

}  // namespace

size_t Transfer::span(const End& end) const {
  return (depth - 1) * end.slice_pitch + (height - 1) * end.row_pitch + width;
}

int Transfer::validate() const {
  return is_valid(*this, to) && is_valid(*this, from) ? success : invalid_value;
}

Command Transfer::as_command() const {
  return [*this] { run(*this); };
}

int Transfer::submit(Stream* stream, Form form) const {
  TRY(try_context());
  TRY(try_naming(stream));
  if (payload() == 0) return success;
  TRY(validate());
  TRY(try_using(stream));
  if (capture_status(stream))
    return form == Form::synchronous ? try_synchronizing(stream) : enqueue(stream, as_command());
  if (region_of(*this, to) && region_of(*this, from)) {
    TRY(enqueue(stream, as_command()));
    const bool within_devices = std::min(to.first, from.first) >= first_device_address;
    return form == Form::synchronous && !within_devices ? drain(stream) : success;
  }
  const ContextLock lock(stream->context->calls_mutex);
  if (form == Form::asynchronous && to.first >= first_device_address && payload() <= staging_bytes)
    return stage_upload(*this, stream);
  TRY(drain(stream));
  return run(*this), success;
}

int describe(const Copy3D* copy, Transfer& transfer) {
  if (!copy) return invalid_value;
  transfer = {{}, {}, copy->width, copy->height, copy->depth};
  TRY(describe_side(copy->to, *copy, transfer.to));
  return describe_side(copy->from, *copy, transfer.from);
}

// For the tests: all that has gone the slow way, through the driver's own staging.
extern "C" size_t mock_cuda_ordinary_bytes() { return ordinary_bytes; }

}  // namespace mock
