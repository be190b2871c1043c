// A list whose nodes point at each other. Kernels link them by the device's addresses; after each copy to the
// host, the trait's post_copy turns those into the host's.
#include "../opencl_setup.hpp"

namespace {

struct Node {
  cl_ulong self;  // its own address on the device
  Node* next;
  cl_ulong value;
};

constexpr size_t count = 10'000;
constexpr cl_uint stride = 7;

constexpr const char* source = R"(
typedef struct { ulong self, next, value; } Node;

kernel void build(global Node* nodes, uint stride) {
  const size_t index = get_global_id(0), next = index + stride;
  nodes[index] = (Node){(ulong)&nodes[index], next < get_global_size(0) ? (ulong)&nodes[next] : 0, index};
}

// OpenCL may move a buffer between launches, so the links count from where it was.
kernel void walk(global const Node* nodes, global ulong* sum) {
  *sum = 0;
  for (ulong at = nodes->self; at;) {
    global const Node* node = nodes + (at - nodes->self) / sizeof(Node);
    *sum += node->value;
    at = node->next;
  }
})";

cl_ulong walk(const Node* node) {
  cl_ulong sum = 0;
  for (; node; node = node->next) sum += node->value;
  return sum;
}

}  // namespace

template <>
struct gpuvm::CopyToHost<Node> {
  static Event copy_async(const Link<Node>& nodes) { return nodes.fetch_async(); }

  static void post_copy(Span<Node> copy, const Node* home) noexcept {
    for (Node& node : copy)
      if (node.next)
        node.next =
            const_cast<Node*>(home) + (reinterpret_cast<cl_ulong>(node.next) - copy[0].self) / sizeof(Node);
  }
};

namespace {

bool share_a_list() {
  OpenCl opencl(source);
  const auto runtime = gpuvm::Runtime::opencl({opencl.new_queue()});
  const gpuvm::Queue queue = runtime.queue();
  gpuvm::Array<Node> nodes(count);
  gpuvm::Array<cl_ulong> sum(1);

  launch(queue, opencl.kernel("build"), count, write(nodes), stride);
  const gpuvm::Event copied = gpuvm::copy_to_host(nodes);
  cl_ulong expected = 0;  // worked out while the kernel and the copy run
  for (size_t index = 0; index < count; index += stride) expected += index;
  copied.wait();
  const cl_ulong on_host = walk(nodes.data());

  // The device gets the new value, and keeps its own pointers.
  nodes[0].next->value += 1000;
  launch(queue, opencl.kernel("walk"), 1, read(nodes), write(sum));
  const cl_ulong on_device = sum[0];

  // This time nobody asks for the copy: the first touch brings it, patched.
  launch(queue, opencl.kernel("build"), count, write(nodes), stride);
  std::printf("the host's walk gives %lu, and the device's after a change %lu\n", on_host, on_device);
  return on_host == expected && on_device == expected + 1000 && walk(nodes.data()) == expected;
}

}  // namespace

int main() { return run_sample(share_a_list); }
