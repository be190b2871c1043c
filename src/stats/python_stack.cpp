#include "stats/python_stack.h"

#include <algorithm>
#include <cstring>

#include "os/file.h"
#include "os/hash.h"
#include "os/thread.h"
#include "stats/python_layout.h"
#include "stats/python_lines.h"
#include "stats/tables.h"

namespace gpuvm::python {
namespace {

constexpr size_t most_frames = std::tuple_size_v<decltype(Recording::Frames::script)>;

template <class Value = Address>
Value at(Address address) {
  Value value;
  memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

struct Interpreter {
  Layout layout;
  unsigned shift;  // of every object's fields
  os::Object object;
  bool can_check_object;
  Address code_type;
  int (*is_initialized)();
  Address (*thread_state)();
  Address main_thread = 0;  // its state, which lasts as long as the interpreter

  bool has_bytecode_copies() const { return shift && layout.minor_version >= 14; }
  unsigned code_size() const {
    return layout.code_size + shift + (has_bytecode_copies() ? sizeof(Address) : 0);
  }
  template <class Value = Address>
  Value field(Address its_object, unsigned offset) const {
    return at<Value>(its_object + shift + offset);
  }
};
constinit Interpreter python{};
constinit std::atomic<bool> is_known = false;

Address innermost_frame(Frames whose) {
  if (!is_known.load(std::memory_order_acquire)) return 0;
  // Whoever loaded it may have unloaded it. And once it is finalizing, it frees the frames of other threads.
  if (python.can_check_object && os::object_at(python.code_type).base != python.object.base) return 0;
  if (!python.is_initialized()) return 0;
  const Address thread = whose == Frames::own ? python.thread_state() : python.main_thread;
  const Address frame = thread ? at(thread + python.layout.thread.frame) : 0;
  return frame && python.layout.thread.in_cframe >= 0 ? at(frame + python.layout.thread.in_cframe) : frame;
}

// In the bytecode, in bytes.
long offset_of_instruction(Address frame, Address code) {
  const Address instruction = frame + python.layout.frame.instruction;
  if (python.layout.minor_version < 11)
    return at<int>(instruction) * (python.layout.minor_version == 9 ? 1L : 2L);
  Address bytecode = code + python.code_size();
  if (python.has_bytecode_copies())
    bytecode = at(at(bytecode - sizeof(Address)) + free_threaded::first_copy +
                  sizeof(Address) * at<int>(frame + free_threaded::copy_of_frame));
  return static_cast<long>(at(instruction) - bytecode);
}

// With each frame's code object, and its place in that. A frame that marks an entry from C has no code.
template <class Visit>
void for_each_frame(Frames whose, Visit visit) {
  constexpr Address tag_bits = 7;
  Address frame = innermost_frame(whose);
  for (size_t depth = 0; frame && depth < 2 * most_frames;
       ++depth, frame = at(frame + python.layout.frame.previous)) {
    const Address code = at(frame + python.layout.frame.code) & ~tag_bits;
    if (code && python.field(code, type_of_object) == python.code_type)
      visit(code, offset_of_instruction(frame, code));
  }
}

std::string_view line_table_of(Address code) {
  const Address bytes = python.field(code, python.layout.code.line_table);
  return {reinterpret_cast<const char*>(bytes + python.shift + data_of_bytes),
          python.field<size_t>(bytes, length_of_object)};
}

struct Characters {
  std::string_view bytes;
  size_t width = 1;  // of each
};

// Nothing for an instance of a subclass, which keeps them elsewhere.
Characters characters_of(Address text) {
  constexpr unsigned is_compact = 0x20, is_ascii = 0x40;
  const unsigned state = python.field<unsigned>(text, state_of_str) >>
                         (python.has_bytecode_copies() ? free_threaded::later_flags : 0);
  if (!(state & is_compact)) return {};
  const size_t width = state >> 2 & 7;
  const auto [ascii, other] = python.layout.characters;
  return {{reinterpret_cast<const char*>(text + python.shift + (state & is_ascii ? ascii : other)),
           width * python.field<size_t>(text, length_of_object)},
          width};
}

// As much as fits. Python keeps the bytes of a path that are not UTF-8 as U+DC80 to U+DCFF.
std::string_view to_utf8(Characters text, std::span<char> room) {
  size_t size = 0;
  for (; !text.bytes.empty() && size + 4 <= room.size(); text.bytes.remove_prefix(text.width)) {
    uint32_t letter = 0;
    memcpy(&letter, text.bytes.data(), std::min(text.width, sizeof letter));
    const bool is_byte = letter < 0x80 || (letter & ~0x7fU) == 0xdc80;
    unsigned more = is_byte ? 0 : letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
    room[size++] = static_cast<char>(is_byte ? letter : 0xff80 >> more | letter >> 6 * more);
    while (more--) room[size++] = static_cast<char>(0x80 | (letter >> 6 * more & 0x3f));
  }
  return {room.data(), size};
}

// Of up to 16 bytes at each end.
uint64_t mix_ends(uint64_t hash, std::string_view bytes) {
  std::array<uint64_t, 4> words{};
  const size_t size = std::min(bytes.size(), sizeof words / 2);
  std::copy_n(bytes.begin(), size, reinterpret_cast<char*>(&words[0]));
  std::copy_n(bytes.end() - size, size, reinterpret_cast<char*>(&words[2]));
  for (const uint64_t word : words) hash = os::mix(hash, word);
  return os::mix(hash, bytes.size());
}

}  // namespace

void adopt_if_interpreter(const os::Object& object) {
  if (is_known || object.range_of(PT_DYNAMIC).empty()) return;
  const os::DynamicSymbols symbols = object.symbols();
  const auto find = [&](const char* name) { return address_of(symbols.address_of(symbols.find(name))); };
  const Address get_version = find("Py_GetVersion");
  if (!get_version) return;
  std::string_view version = reinterpret_cast<const char* (*)()>(get_version)();
  if (!version.starts_with("3.")) return;
  version.remove_prefix(2);
  const Layout* const layout = std::ranges::find(layouts, os::take_number(version, 10), &Layout::minor_version);
  if (layout == std::end(layouts)) return;
  const Address code_type = find("PyCode_Type");
  python = {*layout,
            find("_Py_DecRefShared") ? free_threaded::longer_header : 0,
            object,
            !os::object_at(code_type).segments.empty(),
            code_type,
            reinterpret_cast<int (*)()>(find("Py_IsInitialized")),
            reinterpret_cast<Address (*)()>(find("PyGILState_GetThisThreadState"))};
  if (!code_type || !python.is_initialized || !python.thread_state ||
      python.field<size_t>(code_type, size_of_instances) != python.code_size())
    return;
  if (os::thread_id() == os::sys(SYS_getpid) && python.is_initialized())
    python.main_thread = python.thread_state();
  is_known = true;
}

bool is_thread_without_frames() { return is_known && python.main_thread && !innermost_frame(Frames::own); }

bool is_in_interpreter(Address code) { return python.object.segment_at(code); }

// A notebook compiles each statement on its own, and the next often gets the same address.
uint64_t fingerprint(Frames whose) {
  uint64_t hash = 0;
  for_each_frame(whose, [&](Address code, long offset) {
    hash = mix_ends(os::mix(os::mix(hash, code), offset), line_table_of(code));
    hash = mix_ends(os::mix(hash, python.field<unsigned>(code, python.layout.code.first_line)),
                    characters_of(python.field(code, python.layout.code.file)).bytes) |
           1;
  });
  return hash;
}

void read_stack(Frames whose, std::span<Recording::ScriptFrame> frames) {
  decltype(Recording::Module::path) room;
  size_t size = 0;
  for_each_frame(whose, [&](Address code, long offset) {
    const auto text = [&](unsigned field) { return to_utf8(characters_of(python.field(code, field)), room); };
    const int line = line_at(python.layout.minor_version, line_table_of(code),
                             python.field<int>(code, python.layout.code.first_line), offset);
    const std::string_view file = text(python.layout.code.file);
    // The interpreter's own glue around a call from C or to __init__.
    if (line <= 0 || file == "<shim>" || file == "__init__" || size == frames.size()) return;
    const uint32_t module = find_module(file);
    frames[size++] = {find_function(module, text(python.layout.code.name)), static_cast<uint32_t>(line)};
  });
}

}  // namespace gpuvm::python
