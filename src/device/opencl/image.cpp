#include "device/opencl/image.h"

#include "device/opencl/pixels.h"

namespace gpuvm::opencl {
namespace {

using Pixel = std::array<char, 16>;  // the largest has four floats
using Triple = std::array<size_t, 3>;

// Enqueues a command on the copy queue, with no wait list, and waits for it.
template <auto entry, class... Arguments>
bool run(CopyQueue& queue, Arguments... arguments) {
  cl_event event = nullptr;
  const cl_int error = (api(queue_of(queue)).*entry)(queue_of(queue), arguments..., 0, nullptr, &event);
  return complete(error, event);
}

cl_mem parent_of(const Buffer& buffer) { return info<cl_mem>(memory_of(buffer), CL_MEM_ASSOCIATED_MEMOBJECT); }

// Copies within a context, where one of the two at least is an image. False also if their layouts differ.
bool copy_pixels(CopyQueue& queue, Buffer& from, Buffer& to, Range offsets);

class ClImage final : public Buffer {
 public:
  ClImage(ClDevice& owner, cl_mem image, const HostLayout& layout, size_t bytes)
      : Buffer(owner, image, bytes),
        grid{layout, info<size_t, &Api::clGetImageInfo>(image, CL_IMAGE_ELEMENT_SIZE)},
        type_(info<cl_mem_object_type>(image, CL_MEM_TYPE)),
        flags_(info<cl_mem_flags>(image, CL_MEM_FLAGS)),
        format_(info<cl_image_format, &Api::clGetImageInfo>(image, CL_IMAGE_FORMAT)) {
    is_image = true;
  }

  Range first_stretch(Range offsets) const override { return grid.first_stretch(offsets); }

  bool transfer(CopyQueue& queue, Direction direction, size_t offset, Range host) override {
    return grid.for_each_box({offset, offset + host.size()}, [&](const Box& box) {
      char* bytes = host.data() + (box.offsets.begin - offset);
      return box.is_partial ? move_bytes_of_pixel(queue, direction, box, bytes)
                            : move(queue, direction, box, bytes);
    });
  }

  bool copy_from(CopyQueue& queue, Buffer& source, size_t offset, size_t bytes) override {
    return context_of(source) == context_of(*this) &&
           copy_pixels(queue, source, *this, {offset, offset + bytes});
  }

  bool copy_to(CopyQueue& queue, Buffer& target, Range offsets) override {
    return copy_pixels(queue, *this, target, offsets);
  }

  void destroy() override {
    api(handle).clReleaseMemObject(memory_of(*this));
    os::destroy(this);
  }

  bool has_layout_of(const Buffer& other) const {
    if (!other.is_image) return grid.layout.is_dense();
    const auto shape = [](const ClImage& image) {
      const HostLayout& layout = image.grid.layout;
      return std::array<size_t, 8>{image.type_,
                                   image.format_.image_channel_order,
                                   image.format_.image_channel_data_type,
                                   layout.row_bytes,
                                   layout.rows,
                                   layout.slices,
                                   layout.row_pitch,
                                   layout.slice_pitch};
    };
    return shape(*this) == shape(static_cast<const ClImage&>(other));
  }

  // OpenCL counts the layers of a 1D array as rows.
  Triple native(Triple triple) const {
    if (type_ == CL_MEM_OBJECT_IMAGE1D_ARRAY) std::swap(triple[1], triple[2]);
    return triple;
  }

  // To or from a buffer that has the box's pixels, with no gaps, at the offset.
  bool copy_packed(CopyQueue& queue, bool inward, const Box& box, cl_mem buffer, size_t offset) const {
    const Triple origin = native(box.origin), region = native(box.region);
    const size_t bytes = region[0] * region[1] * region[2] * grid.pixel_bytes;
    // PoCL 3 crashes in a copy from such an image.
    if (!inward && type_ == CL_MEM_OBJECT_IMAGE1D_BUFFER)
      return run<&Api::clEnqueueCopyBuffer>(queue, parent_of(*this), buffer, origin[0] * grid.pixel_bytes,
                                            offset, bytes);
    if (offset == 0)
      return inward ? run<&Api::clEnqueueCopyBufferToImage>(queue, buffer, memory_of(*this), 0, origin.data(),
                                                            region.data())
                    : run<&Api::clEnqueueCopyImageToBuffer>(queue, memory_of(*this), buffer, origin.data(),
                                                            region.data(), 0);

    // rusticl 25 mishandles any other offset.
    Buffer* between = device.allocate(bytes);
    if (!between) return false;
    const bool landed =
        (!inward || run<&Api::clEnqueueCopyBuffer>(queue, buffer, memory_of(*between), offset, 0, bytes)) &&
        copy_packed(queue, inward, box, memory_of(*between), 0) &&
        (inward || run<&Api::clEnqueueCopyBuffer>(queue, memory_of(*between), buffer, 0, offset, bytes));
    between->destroy();
    return landed;
  }

  const PixelGrid grid;

 private:
  bool move(CopyQueue& queue, Direction direction, const Box& box, char* host) {
    const size_t slice_pitch = box.region[2] > 1 ? grid.layout.slice_pitch : 0;
    size_t row_pitch = box.region[1] > 1 || slice_pitch ? grid.layout.row_pitch : 0;
    if (is_closed_to_host(flags_, direction))
      return move_indirectly(queue, direction, box, host, row_pitch, slice_pitch);
    if (type_ == CL_MEM_OBJECT_IMAGE1D_ARRAY) row_pitch = slice_pitch;  // drivers step by one or the other
    const Triple origin = native(box.origin), region = native(box.region);
    return direction == Direction::upload
               ? run<&Api::clEnqueueWriteImage>(queue, memory_of(*this), CL_TRUE, origin.data(), region.data(),
                                                row_pitch, slice_pitch, host)
               : run<&Api::clEnqueueReadImage>(queue, memory_of(*this), CL_TRUE, origin.data(), region.data(),
                                               row_pitch, slice_pitch, host);
  }

  bool move_indirectly(CopyQueue& queue, Direction direction, const Box& box, char* host, size_t row_pitch,
                       size_t slice_pitch) {
    const Triple origin{}, region{box.region[0] * grid.pixel_bytes, box.region[1], box.region[2]};
    Buffer* between = device.allocate(region[0] * region[1] * region[2]);
    if (!between) return false;
    const auto move_rect = [&]<auto entry> {
      return run<entry>(queue, memory_of(*between), CL_TRUE, origin.data(), origin.data(), region.data(), 0, 0,
                        row_pitch, slice_pitch, host);
    };
    const bool up = direction == Direction::upload;
    const bool landed = (!up || move_rect.operator()<&Api::clEnqueueWriteBufferRect>()) &&
                        copy_packed(queue, up, box, memory_of(*between), 0) &&
                        (up || move_rect.operator()<&Api::clEnqueueReadBufferRect>());
    between->destroy();
    return landed;
  }

  // A page may end inside a pixel, and so may each of the pieces that several threads send at once.
  bool move_bytes_of_pixel(CopyQueue& queue, Direction direction, const Box& box, char* host) {
    const os::Locked locked(pixel_mutex_);
    Pixel pixel;
    if (!move(queue, Direction::download, box, pixel.data())) return false;
    if (direction == Direction::download) {
      memcpy(host, &pixel[box.skipped], box.offsets.size());
      return true;
    }
    memcpy(&pixel[box.skipped], host, box.offsets.size());
    return move(queue, Direction::upload, box, pixel.data());
  }

  const cl_mem_object_type type_;
  const cl_mem_flags flags_;
  const cl_image_format format_;
  os::Mutex pixel_mutex_{os::Rank::pixel};
};

bool copy_pixels(CopyQueue& queue, Buffer& from, Buffer& to, Range offsets) {
  const auto& image = static_cast<const ClImage&>(to.is_image ? to : from);
  const Buffer& other = to.is_image ? from : to;
  if (!image.has_layout_of(other)) return false;
  if (!other.is_image && (parent_of(image) || parent_of(other))) return false;  // PoCL 3 would crash
  return from.handle == to.handle || image.grid.for_each_box(offsets, [&](const Box& box) {
    if (box.is_partial) {
      Pixel pixel;
      const Range bytes = Range::of(pixel.data(), box.offsets.size());
      return from.transfer(queue, Direction::download, box.offsets.begin, bytes) &&
             to.transfer(queue, Direction::upload, box.offsets.begin, bytes);
    }
    if (!other.is_image) return image.copy_packed(queue, to.is_image, box, memory_of(other), box.offsets.begin);
    const Triple origin = image.native(box.origin), region = image.native(box.region);
    return run<&Api::clEnqueueCopyImage>(queue, memory_of(from), memory_of(to), origin.data(), origin.data(),
                                         region.data());
  });
}

}  // namespace

Buffer& share_image(ClDevice& device, cl_mem image, const HostLayout& layout, size_t bytes) {
  api(image).clRetainMemObject(image);
  return *os::create<ClImage>(device, image, layout, bytes);
}

}  // namespace gpuvm::opencl
