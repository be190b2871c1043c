#include "os/instructions.h"

#include <emmintrin.h>

#include <bit>
#include <cstring>
#include <optional>

#include "os/file.h"
#include "os/sandbox.h"

namespace gpuvm::os {
namespace {

using Code = std::span<const uint8_t>;

// What follows each opcode, 32 to a line.
//   . nothing   m ModRM   p it is a prefix   x it leads to another table
//   b, w, e, d  an immediate of 1, 2, 3, 4 bytes   z of the operand's size, up to 4   v up to 8   a an address
//   B, Z        ModRM and b or z   t, T the same, but only `test` has the immediate
constexpr std::string_view one_byte_forms =
    "mmmmbz..mmmmbz.xmmmmbz..mmmmbz.."
    "mmmmbzp.mmmmbzp.mmmmbzp.mmmmbzp."
    "pppppppppppppppp................"
    "..xmppppzZbB....bbbbbbbbbbbbbbbb"
    "BZ.Bmmmmmmmmmmmm................"
    "aaaa....bz......bbbbbbbbvvvvvvvv"
    "BBw.xxBZe.w..b..mmmm....mmmmmmmm"
    "bbbbbbbbdd.b....p.pp..tT......mm";
constexpr std::string_view two_byte_forms =
    "mmmm.........m.Bmmmmmmmmmmmmmmmm"
    "mmmm....mmmmmmmm........x.x....."
    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmmBBBBmmm.mm..mmmm"
    "ddddddddddddddddmmmmmmmmmmmmmmmm"
    "...mBmmm...mBmmmmmmmmmmmmmBmmmmm"
    "mmBmBBBm........mmmmmmmmmmmmmmmm"
    "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm";
static_assert(one_byte_forms.size() == 256 && two_byte_forms.size() == 256);

class Decoder {
 public:
  explicit Decoder(Code code) : code_(code) {}

  size_t length() {
    const char form = take_opcode();
    const size_t operand = is_short_ && !is_wide_ ? 2 : 4;
    const bool is_test = (peek() & 0x30) == 0;
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't' || form == 'T') take_modrm();
    switch (form) {
      case 'b':
      case 'B': return at_ + 1;
      case 'w': return at_ + 2;
      case 'e': return at_ + 3;
      case 'd': return at_ + 4;
      case 'z':
      case 'Z': return at_ + operand;
      case 'v': return at_ + (is_wide_ ? 8 : operand);
      case 'a': return at_ + (has_short_address_ ? 4 : 8);
      case 't': return at_ + (is_test ? 1 : 0);
      case 'T': return at_ + (is_test ? operand : 0);
      default: return at_;
    }
  }

 private:
  uint8_t peek() const { return at_ < code_.size() ? code_[at_] : 0; }
  uint8_t take() {
    const uint8_t byte = peek();
    ++at_;
    return byte;
  }

  char take_opcode() {
    uint8_t byte = take();
    for (; one_byte_forms[byte] == 'p'; byte = take()) {
      is_short_ |= byte == 0x66;
      has_short_address_ |= byte == 0x67;
      is_wide_ = (byte & 0xf8) == 0x48;
    }
    switch (byte) {
      case 0x0f: return take_from_map(peek() == 0x38 || peek() == 0x3a ? 2 + (take() == 0x3a) : 1, 0);
      case 0xc5: return take_from_map(1, 1);                                          // VEX
      case 0xc4: return take_from_map(peek() & 7, 2);                                 // VEX
      case 0x62: return take_from_map(peek() & 7, 3);                                 // EVEX
      case 0x8f: return (peek() & 0x1f) < 8 ? 'm' : take_from_map(peek() & 0x1f, 2);  // XOP
      default: return one_byte_forms[byte];
    }
  }

  char take_from_map(unsigned map, size_t prefix_bytes) {
    at_ += prefix_bytes;
    const uint8_t opcode = take();
    if (map == 1) return two_byte_forms[opcode];
    if (map == 10) return 'Z';
    return map == 3 || map == 8 ? 'B' : 'm';
  }

  void take_modrm() {
    const uint8_t modrm = take();
    const unsigned mode = modrm >> 6;
    if (mode == 3) return;
    const unsigned base = ((modrm & 7) == 4 ? take() : modrm) & 7;
    if (mode == 1) at_ += 1;
    if (mode == 2 || (mode == 0 && base == 5)) at_ += 4;
  }

  Code code_;
  size_t at_ = 0;
  bool is_short_ = false, is_wide_ = false, has_short_address_ = false;
};

bool looks_like_call(Code code, size_t at) {
  return (code[at] == 0x0f && code[at + 1] == 0x05) || (code[at] == 0xcd && code[at + 1] == 0x80);
}

// Sixteen places at a time: memmem takes a needle this short byte by byte.
size_t next_candidate(Code code, size_t at) {
  for (; at + sizeof(__m128i) < code.size(); at += sizeof(__m128i)) {
    const auto matches = [&](size_t offset, uint8_t byte) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(&code[at + offset]));
      return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(static_cast<char>(byte)));
    };
    if (const unsigned found =
            _mm_movemask_epi8((matches(0, 0x0f) & matches(1, 0x05)) | (matches(0, 0xcd) & matches(1, 0x80))))
      return at + std::countr_zero(found);
  }
  for (; at + 1 < code.size(); ++at)
    if (looks_like_call(code, at)) return at;
  return code.size();
}

// `mov $number, %eax`. It tells a call even just after data, where the decoder may be out of step.
bool follows_number(Code code, size_t at) {
  const bool is_wide = at >= 6 && (code[at - 6] & 0xf8) == 0x48;
  return at >= 5 && !is_wide && code[at - 5] == 0xb8 && code[at - 3] < 2 && code[at - 2] == 0 &&
         code[at - 1] == 0;
}

// Invalid or privileged, so no compiler emits them.
bool is_no_opcode(uint8_t byte) {
  constexpr std::string_view all =
      "\x06\x07\x0e\x16\x17\x1e\x1f\x27\x2f\x37\x3f\x60\x61\x6c\x6d\x6e\x6f\x82\x9a\xca\xcb\xce\xcf\xd4\xd5\xd6"
      "\xe4\xe5\xe6\xe7\xea\xec\xed\xee\xef\xf1\xfa\xfb";
  return all.find(static_cast<char>(byte)) != all.npos;
}

bool search(Range bytes) {
  return holds_system_call({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
}

template <class Item>
bool read_at(const File& file, size_t offset, Item& item) {
  return sys(SYS_pread64, file.descriptor(), &item, sizeof item, offset) == sizeof item;
}

// The name may lead to another file by now.
bool is_file_of(const Object& object, const File& file, const Elf64_Ehdr& header) {
  size_t offset = header.e_phoff;
  for (const Elf64_Phdr& loaded : object.segments) {
    Elf64_Phdr stored{};
    if (!read_at(file, offset, stored) || std::memcmp(&stored, &loaded, sizeof stored) != 0) return false;
    offset += sizeof stored;
  }
  return true;
}

// Many linkers put constants and symbols into the segment of the code. Only the section headers, which are not
// loaded, tell them apart. Nothing if there are none.
std::optional<bool> search_sections(const Object& object, Range segment) {
  if (sandboxed) return {};
  const File file(object.is_library() ? object.name : "/proc/thread-self/exe");
  Elf64_Ehdr header{};
  if (!read_at(file, 0, header) || !is_file_of(object, file, header)) return {};
  std::optional<bool> found;
  for (size_t index = 0; index < header.e_shnum && found != true; ++index) {
    Elf64_Shdr section{};
    if (!read_at(file, header.e_shoff + index * sizeof section, section)) return {};
    const Address begin = object.base + section.sh_addr;
    const Range code = segment.clip({begin, begin + section.sh_size});
    if (section.sh_flags & SHF_EXECINSTR && !code.empty()) found = search(code);
  }
  return found;
}

}  // namespace

size_t instruction_length(Code code) { return Decoder(code).length(); }

// A decoder that starts in the middle of an instruction falls into step within a few more. OpenSSL keeps tables
// of constants among its code.
bool holds_system_call(Code code) {
  constexpr size_t run_up = 256, nonsense_of_a_table = 4;
  for (size_t at = next_candidate(code, 0); at < code.size(); at = next_candidate(code, at + 1)) {
    size_t start = at - std::min(at, run_up), nonsense = 0;
    for (size_t decoded = start; decoded <= at; decoded += instruction_length(code.subspan(start))) {
      start = decoded;
      if (start < at && is_no_opcode(code[start])) ++nonsense;
    }
    while (one_byte_forms[code[start]] == 'p' && start < at) ++start;
    if ((start == at && nonsense < nonsense_of_a_table) || follows_number(code, at)) return true;
  }
  return false;
}

bool makes_system_calls(const Object& object) {
  return std::ranges::any_of(object.segments, [&](const Elf64_Phdr& segment) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)) return false;
    if (!(segment.p_flags & PF_R)) return true;
    const std::optional<bool> found = search_sections(object, object.range_of(segment));
    return found ? *found : search(object.range_of(segment));
  });
}

}  // namespace gpuvm::os
