// Settles what the driver reads or writes through a call's arguments, or it would fault while holding its
// locks. What a graph is given stays out of gpuvm's hands.
#include "hooks/cuda/call.h"
#include "hooks/cuda/graph_copies.h"
#include "hooks/program_code.h"
#include "memory/heap_blocks.h"
#include "memory/registry.h"
#include "memory/settle.h"

namespace gpuvm::hooks::cuda {
namespace {

// A length that the arguments do not give is guessed on the long side.
constexpr size_t longest_structure = 1 * KiB, longest_parameter = 32 * KiB;
constexpr Range pointers{64 * KiB, Address{1} << 47};

template <class Target>
const Target* at(Address address) {
  return reinterpret_cast<const Target*>(address);
}

// A linked array is a whole object, so no argument runs into it. And fetching it could wait for the program.
bool reaches_array(Address address, size_t bytes) {
  const std::optional<ArrayEntry> entry =
      address ? find_array(Range::of(at<char>(address), bytes)) : std::nullopt;
  return entry && (!entry->linked || entry->bytes.contains(address));
}

void settle_structure(Address address, Access access) {
  if (reaches_array(address, longest_structure))
    settle(Range::of(at<char>(address), longest_structure), access);
}

// A list or a string.
void settle_rest(Address address) {
  settle_structure(address, Access::read);
  if (const std::optional<ArrayEntry> entry = find_array({address, address + 1}))
    settle({address, entry->bytes.end}, Access::read);
}

void settle_image(Address address) {
  settle_rest(address);
  settle({address, heap_blocks.around(address).end}, Access::read);
}

// The list does not say where it ends, and asking the driver would slow every launch. Its page can be read.
[[gnu::no_sanitize("address", "thread")]] bool may_point_at_array(const Address* list) {
  const Range stack = Range::of(__builtin_frame_address(0), 16 * KiB);
  const Address* const end = at<Address>(align_up(address_of(list + 1), os::page_size()));
  for (; list < end && pointers.contains(*list); ++list)
    if (!stack.contains(*list) && reaches_array(*list, longest_parameter)) return true;
  return list == end;
}

void settle_parameters(Address kernel, const Address* list) {
  // The list of a kernel without parameters may be any small number.
  if (!pointers.contains(address_of(list)) || !may_point_at_array(list)) return;
  for (const auto describe : {cu.cuFuncGetParamInfo, cu.cuKernelGetParamInfo}) {
    size_t index = 0;
    for (size_t offset = 0, size = 0; describe && describe(at<void>(kernel), index, &offset, &size) == success;
         ++index) {
      settle(Range::of(list + index, sizeof *list), Access::read);
      settle(Range::of(at<char>(list[index]), size), Access::read);
    }
    if (index > 0) return;
  }
  if (!cu.cuFuncGetParamInfo) settle(Range::everything(), Access::read);  // before CUDA 12.4
}

// Pairs of a key and a pointer.
void settle_packed_parameters(const Address* list) {
  for (; list && *list; list += 2) settle_rest(list[1]);
}

struct KernelNode {
  Address kernel;
  std::array<unsigned, 7> shape;
  const Address *parameters, *packed;
};

void settle_kernel_node(const KernelNode& node) {
  settle_parameters(node.kernel, node.parameters);
  settle_packed_parameters(node.packed);
}

// CUgraphNodeParams.
struct AnyNode {
  enum : int { kernel = 0, copy = 1, host = 3 } kind;  // NOLINT(performance-enum-size): the driver's
  std::array<int, 3> reserved;
  union {
    KernelNode of_kernel;
    struct {
      std::array<Address, 2> flags_and_context;
      Copy3D copy;
    } of_copy;
  };
};

// A graph copies, and calls its host functions, at each launch. So the callback is never retired.
void note_node(char letter, Address argument) {
  const auto* const node = letter == 'N' ? at<AnyNode>(argument) : nullptr;
  if (letter == 'H' || (node && node->kind == AnyNode::host)) prepare_for_callback();
  if (letter == 'M') leave_to_graph(operands_of(*at<Copy3D>(argument)));
  if (node && node->kind == AnyNode::copy) leave_to_graph(operands_of(node->of_copy.copy));
  if (letter == 'K' && any_arrays()) settle_kernel_node(*at<KernelNode>(argument));
  if (node && node->kind == AnyNode::kernel && any_arrays()) settle_kernel_node(node->of_kernel);
}

void prepare_arguments(const Call& call) {
  const std::string_view letters = call.function.signature;
  const bool settles = any_arrays();
  Address kernel = 0;
  for (size_t index = 0; index < letters.size(); ++index) {
    const char letter = letters[index];
    const Address argument = call[index];
    if (letter == '-' || !argument) continue;
    if (letter >= 'A' && letter <= 'Z') note_node(letter, argument);
    if (!settles) continue;
    switch (letter) {
      case 'q': break;
      case 'f': kernel = argument; break;
      case 'k': settle_parameters(kernel, at<Address>(argument)); break;
      case 'x': settle_packed_parameters(at<Address>(argument)); break;
      case 'r': settle_rest(argument); break;
      case 'i': settle_image(argument); break;
      default: settle_structure(argument, Access::write);
    }
  }
}

}  // namespace

int pass(Call& call) {
  prepare_arguments(call);
  return call.forward();
}

}  // namespace gpuvm::hooks::cuda
