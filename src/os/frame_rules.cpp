#include "os/frame_rules.h"

#include <algorithm>
#include <cstring>

namespace gpuvm::os {
namespace {

using Rule = FrameRules::Rule;

// Gives zeroes beyond its end.
struct Reader {
  Range rest;

  Reader take_part(size_t size) {
    const Range part{rest.begin, rest.begin + std::min(size, rest.size())};
    rest.begin = part.end;
    return {part};
  }

  template <class Value>
  Value take() {
    Value value{};
    if (const Range part = take_part(sizeof value).rest; part.size() == sizeof value)
      memcpy(&value, part.data(), sizeof value);
    return value;
  }

  // LEB128.
  int64_t take_number(bool is_signed = false) {
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 57; shift += 7) {
      const auto byte = take<uint8_t>();
      number |= uint64_t{byte & 0x7fU} << shift;
      if (byte & 0x80) continue;
      if (is_signed && byte & 0x40) number |= ~uint64_t{0} << (shift + 7);
      break;
    }
    return static_cast<int64_t>(number);
  }

  // Of a pointer in that encoding, only the number. Linkers use four bytes, or eight.
  uint64_t take_encoded(uint8_t encoding) { return (encoding & 7) == 3 ? take<uint32_t>() : take<uint64_t>(); }
};

// A CIE or an FDE, after its length.
Reader entry_at(const Object& object, Address address) {
  const Elf64_Phdr* const segment = object.segment_at(address);
  Reader reader{{address, segment ? object.range_of(*segment).end : address}};
  return reader.take_part(reader.take<uint32_t>());
}

// The FDE that begins last before the instruction, by the sorted table in .eh_frame_hdr.
struct Row {
  int32_t function, entry;  // both from the table's header
};
const Row* find_row(Range header, Address instruction) {
  constexpr uint32_t usual_encodings = 0x3b'03'1b'01;
  Reader reader{header};
  if (reader.take<uint32_t>() != usual_encodings) return nullptr;
  reader.take<uint32_t>();
  const size_t count = reader.take<uint32_t>();
  const std::span rows(reinterpret_cast<const Row*>(reader.rest.begin),
                       std::min(count, reader.rest.size() / sizeof(Row)));
  const auto after = std::ranges::upper_bound(rows, static_cast<int64_t>(instruction - header.begin), {},
                                              [](const Row& row) { return int64_t{row.function}; });
  return after == rows.begin() ? nullptr : &after[-1];
}

// Runs the programs of a CIE and an FDE, up to an instruction.
class Machine {
 public:
  FrameRules now;
  uint8_t pointer_encoding = 0;
  bool has_augmentation = false;

  explicit Machine(uint64_t offset_in_function) : left_(static_cast<int64_t>(offset_in_function)) {}

  bool run_common(Reader reader) {
    if (reader.take<uint32_t>() != 0 || !reader.take<uint8_t>()) return false;
    Reader letters = reader;
    while (reader.take<char>()) continue;
    code_unit_ = reader.take_number();
    data_unit_ = reader.take_number(true);
    if (reader.take_number() != instruction_register) return false;
    has_augmentation = letters.take<char>() == 'z';
    Reader data = reader.take_part(has_augmentation ? reader.take_number() : 0);
    for (char letter = 0; has_augmentation && (letter = letters.take<char>());) {
      if (letter == 'R') pointer_encoding = data.take<uint8_t>();
      if (letter == 'L') data.take<uint8_t>();
      if (letter == 'P') data.take_encoded(data.take<uint8_t>());
      if (letter == 'S') now.is_signal_frame = true;
    }
    const bool is_known = run(reader);
    initial_ = now;
    return is_known;
  }

  bool run(Reader reader) {
    while (!reader.rest.empty() && left_ >= 0)
      if (!run_one(reader)) return false;
    return true;
  }

 private:
  enum Code : uint8_t {
    nop,
    advance_1 = 2,
    advance_2,
    advance_4,
    offset_extended,
    restore_extended,
    undefined,
    same_value,
    in_register,
    remember_state,
    restore_state,
    def_cfa,
    def_cfa_register,
    def_cfa_offset,
    def_cfa_expression,
    expression,
    offset_signed,
    arguments_size = 0x2e,
    advance = 0x40,
    offset = 0x80,
    restore = 0xc0
  };

  static Rule rule_of(Rule::Kind kind, int64_t base, int64_t offset) {
    const bool fits = base >= 0 && base <= FrameRules::frame_address;
    return {fits ? kind : Rule::unknown, static_cast<uint8_t>(fits ? base : 0), static_cast<int32_t>(offset)};
  }

  // Only a register and an offset, as signal frames and functions that align their stacks have.
  static Rule take_expression(Reader& reader, bool gives_address) {
    constexpr int first_register = 0x70, dereference = 6;
    Reader text = reader.take_part(reader.take_number());
    const int base = text.take<uint8_t>() - first_register;
    const int64_t offset = text.take_number(true);
    const bool loads = !gives_address && !text.rest.empty();
    if ((loads && text.take<uint8_t>() != dereference) || !text.rest.empty()) return {Rule::unknown};
    return rule_of(gives_address || loads ? Rule::stored_at_sum : Rule::sum, base, offset);
  }

  Rule stored_at(int64_t units) const {
    return rule_of(Rule::stored_at_sum, FrameRules::frame_address, static_cast<int32_t>(units) * data_unit_);
  }

  // Vector registers do not matter.
  static Rule& rule_in(FrameRules& rules, uint64_t number, Rule& ignored) {
    return number < register_count ? rules.rules[number] : ignored;
  }

  bool run_one(Reader& reader) {
    const auto byte = reader.take<uint8_t>();
    const auto code = static_cast<Code>(byte >= advance ? byte & restore : byte);
    const bool names_register =
        (code >= offset_extended && code <= in_register) || code == expression || code == offset_signed;
    const int64_t operand = names_register ? reader.take_number() : byte & ~restore;
    Rule ignored, &rule = rule_in(now, operand, ignored), &frame = now.rules[FrameRules::frame_address];
    switch (code) {
      case nop: break;
      case advance: left_ -= operand * code_unit_; break;
      case advance_1: left_ -= reader.take<uint8_t>() * code_unit_; break;
      case advance_2: left_ -= reader.take<uint16_t>() * code_unit_; break;
      case advance_4: left_ -= reader.take<uint32_t>() * code_unit_; break;
      case offset:
      case offset_extended: rule = stored_at(reader.take_number()); break;
      case offset_signed: rule = stored_at(reader.take_number(true)); break;
      case restore:
      case restore_extended: rule = rule_in(initial_, operand, ignored); break;
      case undefined: rule = {Rule::unknown}; break;
      case same_value: rule = {}; break;
      case in_register: rule = rule_of(Rule::sum, reader.take_number(), 0); break;
      case expression: rule = take_expression(reader, true); break;
      case def_cfa: frame = rule_of(Rule::sum, reader.take_number(), 0); [[fallthrough]];
      case def_cfa_offset: frame.offset = static_cast<int32_t>(reader.take_number()); break;
      case def_cfa_register: frame = rule_of(Rule::sum, reader.take_number(), frame.offset); break;
      case def_cfa_expression: frame = take_expression(reader, false); break;
      case arguments_size: reader.take_number(); break;
      case remember_state: return depth_ < remembered_.size() && (remembered_[depth_++] = now, true);
      case restore_state: return depth_ > 0 && (now = remembered_[--depth_], true);
      default: return false;
    }
    return true;
  }

  int64_t left_;
  int64_t code_unit_ = 1, data_unit_ = 1;
  FrameRules initial_;
  std::array<FrameRules, 3> remembered_;
  size_t depth_ = 0;
};

}  // namespace

std::optional<FrameRules> frame_rules_at(const Object& object, Address instruction) {
  const Range header = object.range_of(PT_GNU_EH_FRAME);
  const Row* const row = find_row(header, instruction);
  if (!row) return {};
  const uint64_t offset = instruction - (header.begin + row->function);
  Reader entry = entry_at(object, header.begin + row->entry);
  const Address after_length = entry.rest.begin;
  Machine machine(offset);
  if (!machine.run_common(entry_at(object, after_length - entry.take<uint32_t>()))) return {};
  entry.take_encoded(machine.pointer_encoding);
  if (offset >= entry.take_encoded(machine.pointer_encoding)) return {};
  if (machine.has_augmentation) entry.take_part(entry.take_number());
  return machine.run(entry) ? std::optional(machine.now) : std::nullopt;
}

}  // namespace gpuvm::os
