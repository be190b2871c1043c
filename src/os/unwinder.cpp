#include "os/unwinder.h"

#include "os/pages.h"
#include "os/sandbox.h"

namespace gpuvm::os {

Registers Registers::of(const ucontext_t& context) {
  constexpr std::array in_context{REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                  REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                  REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
  Registers registers{.was_interrupted = true};
  for (size_t index = 0; index < in_context.size(); ++index)
    registers.values[index] = context.uc_mcontext.gregs[in_context[index]];
  return registers;
}

StackReader::StackReader(Address readable) : page_(page_at(readable)) {}

[[gnu::no_sanitize("address", "thread")]] Address StackReader::word_at(Address place) {
  if (place % sizeof(Address)) return 0;
  if (!page_.contains(place)) {
    const Range page = page_at(place);
    if (!page.begin || sandboxed || !is_page_readable(page.begin)) return 0;
    page_ = page;
  }
  return *reinterpret_cast<const Address*>(place);
}

Address step_to_caller(Registers& registers, const Object& object, StackReader& reader) {
  using Rule = FrameRules::Rule;
  const auto found = frame_rules_at(object, registers.instruction() - (registers.was_interrupted ? 0 : 1));
  if (!found) return 0;
  const Registers callee = registers;
  Address frame = 0;
  const auto sum_of = [&](Rule rule) {
    return (rule.base == FrameRules::frame_address ? frame : callee.values[rule.base]) + rule.offset;
  };
  const auto follow = [&](Rule rule, Address same) {
    if (rule.kind == Rule::stored_at_sum) return reader.word_at(sum_of(rule));
    return rule.kind == Rule::sum ? sum_of(rule) : rule.kind == Rule::same ? same : 0;
  };
  frame = follow(found->rules[FrameRules::frame_address], 0);
  for (unsigned number = 0; number < register_count; ++number)
    registers.values[number] =
        follow(found->rules[number], number == stack_pointer_register ? frame : callee.values[number]);
  registers.was_interrupted = found->is_signal_frame;
  const Rule return_address = found->rules[instruction_register];
  return return_address.kind == Rule::stored_at_sum ? sum_of(return_address) : 0;
}

}  // namespace gpuvm::os
