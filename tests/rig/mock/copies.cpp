// The many functions that copy or set memory.
#include <algorithm>
#include <cstring>
#include <span>

#include "transfer.h"

namespace mock {
namespace {

constexpr Form now = Form::synchronous, later = Form::asynchronous;

Transfer::End anywhere(Address address) { return {address, true}; }
Transfer::End on_device(Address address) { return {address, false}; }
Transfer::End in_array(const Array* array, size_t offset) {
  return {array ? array->address + offset : 0, false};
}

int copy_3d(const Copy3D* copy, Stream* stream, Form form) {
  Transfer transfer;
  TRY(describe(copy, transfer));
  return transfer.submit(stream, form);
}

int copy_2d(const Copy2D* copy, Stream* stream, Form form) {
  if (!copy) return invalid_value;
  const auto deepen = [](const Side2D& side) {
    return Side3D{side.x, side.y, 0, 0, side.type, side.host, side.device, side.array, nullptr, side.pitch, 0};
  };
  const Copy3D deep{deepen(copy->from), deepen(copy->to), copy->width, copy->height, 1};
  return copy_3d(&deep, stream, form);
}

using Batch = std::vector<std::pair<Transfer, SourceOrder>>;

// Most copies of a batch reach even ordinary memory only after the call has returned.
int submit_batch(const Batch& batch, Stream* stream) {
  TRY(try_naming(stream));
  if (stream == stream->context->legacy) return invalid_value;
  for (const auto& [transfer, order] : batch) {
    if (order < read_in_stream_order || order > read_at_any_time) return invalid_value;
    TRY(transfer.validate());
  }
  for (const auto& [transfer, order] : batch) {
    if (order == read_in_stream_order && !region_at(transfer.from.first))
      TRY(transfer.submit(stream, now));
    else
      TRY(order == read_during_call ? transfer.submit(stream, later) : enqueue(stream, transfer.as_command()));
  }
  return success;
}

int set_bytes(Address to, unsigned char value, size_t bytes, Stream* stream) {
  const RegionPointer region = region_at(to);
  if (!region || !region->covers(to, bytes)) return invalid_value;
  return enqueue(stream,
                 [=] { region->write(to, std::vector(bytes, static_cast<char>(value)).data(), bytes); });
}

}  // namespace

extern "C" {

int cuMemcpy(Address to, Address from, size_t bytes) {
  return Transfer{anywhere(to), anywhere(from), bytes}.submit(nullptr, now);
}
int cuMemcpyAsync(Address to, Address from, size_t bytes, Stream* stream) {
  return Transfer{anywhere(to), anywhere(from), bytes}.submit(stream, later);
}
int cuMemcpyHtoD_v2(Address to, Address from, size_t bytes) {
  return Transfer{on_device(to), anywhere(from), bytes}.submit(nullptr, now);
}
int cuMemcpyHtoDAsync_v2(Address to, Address from, size_t bytes, Stream* stream) {
  return Transfer{on_device(to), anywhere(from), bytes}.submit(stream, later);
}
int cuMemcpyDtoH_v2(Address to, Address from, size_t bytes) {
  return Transfer{anywhere(to), on_device(from), bytes}.submit(nullptr, now);
}
int cuMemcpyDtoHAsync_v2(Address to, Address from, size_t bytes, Stream* stream) {
  return Transfer{anywhere(to), on_device(from), bytes}.submit(stream, later);
}
int cuMemcpyDtoD_v2(Address to, Address from, size_t bytes) {
  return Transfer{on_device(to), on_device(from), bytes}.submit(nullptr, now);
}
int cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Stream* stream) {
  return Transfer{on_device(to), on_device(from), bytes}.submit(stream, later);
}
int cuMemcpyPeer(Address to, Context*, Address from, Context*, size_t bytes) {
  return cuMemcpyDtoD_v2(to, from, bytes);
}
int cuMemcpyPeerAsync(Address to, Context*, Address from, Context*, size_t bytes, Stream* stream) {
  return cuMemcpyDtoDAsync_v2(to, from, bytes, stream);
}

int cuMemcpyHtoA_v2(const Array* to, size_t offset, Address from, size_t bytes) {
  return Transfer{in_array(to, offset), anywhere(from), bytes}.submit(nullptr, now);
}
int cuMemcpyHtoAAsync_v2(const Array* to, size_t offset, Address from, size_t bytes, Stream* stream) {
  return Transfer{in_array(to, offset), anywhere(from), bytes}.submit(stream, later);
}
int cuMemcpyAtoH_v2(Address to, const Array* from, size_t offset, size_t bytes) {
  return Transfer{anywhere(to), in_array(from, offset), bytes}.submit(nullptr, now);
}
int cuMemcpyAtoHAsync_v2(Address to, const Array* from, size_t offset, size_t bytes, Stream* stream) {
  return Transfer{anywhere(to), in_array(from, offset), bytes}.submit(stream, later);
}

int cuMemcpy2D_v2(const Copy2D* copy) { return copy_2d(copy, nullptr, now); }
int cuMemcpy2DUnaligned_v2(const Copy2D* copy) { return copy_2d(copy, nullptr, now); }
int cuMemcpy2DAsync_v2(const Copy2D* copy, Stream* stream) { return copy_2d(copy, stream, later); }
int cuMemcpy3D_v2(const Copy3D* copy) { return copy_3d(copy, nullptr, now); }
int cuMemcpy3DAsync_v2(const Copy3D* copy, Stream* stream) { return copy_3d(copy, stream, later); }
int cuMemcpy3DPeer(const Copy3D* copy) { return copy_3d(copy, nullptr, now); }
int cuMemcpy3DPeerAsync(const Copy3D* copy, Stream* stream) { return copy_3d(copy, stream, later); }

int cuMemcpyBatchAsync_v2(const Address* to, const Address* from, const size_t* sizes, size_t count,
                          const CopyAttributes* attributes, const size_t* starts, size_t attribute_count,
                          Stream* stream) {
  if (!to || !from || !sizes || count == 0 || !attributes || !starts || attribute_count == 0 || starts[0] != 0)
    return invalid_value;
  Batch batch;
  for (size_t index = 0; index < count; ++index)
    batch.emplace_back(
        Transfer{anywhere(to[index]), anywhere(from[index]), sizes[index]},
        attributes[std::upper_bound(starts, starts + attribute_count, index) - starts - 1].order);
  return submit_batch(batch, stream);
}

int cuMemcpy3DBatchAsync_v2(size_t count, const Batched3D* copies, uint64_t flags, Stream* stream) {
  if (count == 0 || !copies || flags) return invalid_value;
  Batch batch;
  for (const Batched3D& copy : std::span(copies, count)) {
    const auto end = [&](const Batched3D::Side& side) {
      const size_t pitch = std::max(side.row_length, copy.width);
      return Transfer::End{side.address, true, pitch, pitch * std::max(side.layer_height, copy.height)};
    };
    batch.emplace_back(Transfer{end(copy.to), end(copy.from), copy.width, copy.height, copy.depth}, copy.order);
  }
  return submit_batch(batch, stream);
}

int cuMemcpyBatchAsync(const Address* to, const Address* from, const size_t* sizes, size_t count,
                       const CopyAttributes* attributes, const size_t* starts, size_t attribute_count,
                       size_t* failed, Stream* stream) {
  answer(failed, SIZE_MAX);
  return cuMemcpyBatchAsync_v2(to, from, sizes, count, attributes, starts, attribute_count, stream);
}

int cuMemsetD8_v2(Address to, unsigned char value, size_t bytes) {
  return set_bytes(to, value, bytes, nullptr);
}
int cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Stream* stream) {
  return set_bytes(to, value, bytes, stream);
}

// As if from a later release than gpuvm knows. It takes more arguments than there are registers for.
int cuMockNovelty(void* to, const void* from, int, int, int, int, int, size_t bytes) {
  TRY(try_context());
  const ContextLock lock(current()->calls_mutex);
  const TouchingMemory touching;
  return memmove(to, from, bytes), success;
}

}  // extern "C"

}  // namespace mock
