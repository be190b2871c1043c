// The kernels of the CUDA tests. Each takes buffers, a count of items and a word. rig.h describes most;
// `dawdle` raises its flag after that many microseconds, and `fail` traps. mock/kernels.cpp has their twins.
#pragma once

namespace support {

// clang-format off
#define LAST_PARAMETERS ", .param .u32 count, .param .u32 times)\n"
#define PROLOGUE                                                                    \
  "{ .reg .u32 %item, %group, %size, %value, %term, %times; .reg .u64 %offset, %at;" \
  "  .reg .pred %over;\n"                                                           \
  "  mov.u32 %item, %tid.x; mov.u32 %group, %ctaid.x; mov.u32 %size, %ntid.x;\n"    \
  "  mad.lo.u32 %item, %group, %size, %item; ld.param.u32 %size, [count];\n"        \
  "  setp.ge.u32 %over, %item, %size; @%over ret;\n"                                \
  "  mul.wide.u32 %offset, %item, 4; mov.u32 %value, 0; ld.param.u32 %times, [times];\n"
#define POINT_AT(name) "ld.param.u64 %at, [" #name "]; add.u64 %at, %at, %offset;\n"
#define ADD(name) POINT_AT(name) "ld.u32 %term, [%at]; add.u32 %value, %value, %term;\n"
#define STIR_AND_STORE                                                              \
  "again: setp.eq.u32 %over, %times, 0; @%over bra store;\n"                        \
  "  mad.lo.u32 %value, %value, 5, 7; sub.u32 %times, %times, 1; bra again;\n"      \
  "store:" POINT_AT(out) "st.u32 [%at], %value; ret; }\n"

inline constexpr const char* cuda_kernels =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry stir(.param .u64 out, .param .u64 in" LAST_PARAMETERS
    PROLOGUE ADD(in) STIR_AND_STORE
    ".visible .entry add(.param .u64 out, .param .u64 in" LAST_PARAMETERS
    PROLOGUE ADD(out) ADD(in) STIR_AND_STORE
    ".visible .entry fill(.param .u64 out, .param .u64 first" LAST_PARAMETERS
    PROLOGUE "ld.param.u32 %term, [first]; add.u32 %value, %item, %term; shl.b32 %term, %times, 24;\n"
    "  xor.b32 %value, %value, %term; mad.lo.u32 %value, %value, 0x01000193, %times; mov.u32 %times, 0;\n"
    STIR_AND_STORE
    ".visible .entry gather(.param .u64 out, .param .u64 a, .param .u64 b, .param .u64 c, .param .u64 d,\n"
    "  .param .u64 e, .param .u64 f, .param .u64 g, .param .u64 h" LAST_PARAMETERS
    PROLOGUE ADD(out) ADD(a) ADD(b) ADD(c) ADD(d) ADD(e) ADD(f) ADD(g) ADD(h) STIR_AND_STORE
    ".visible .entry spin(.param .u64 flag" LAST_PARAMETERS
    "{ .reg .u64 %at; .reg .u32 %value; .reg .pred %closed; ld.param.u64 %at, [flag];\n"
    "again: ld.volatile.u32 %value, [%at]; setp.eq.u32 %closed, %value, 0; @%closed bra again; ret; }\n"
    ".visible .entry dawdle(.param .u64 flag" LAST_PARAMETERS
    "{ .reg .u64 %at, %end, %now; .reg .u32 %value; .reg .pred %early; ld.param.u32 %value, [times];\n"
    "  mov.u64 %now, %globaltimer; mad.wide.u32 %end, %value, 1000, %now;\n"
    "again: mov.u64 %now, %globaltimer; setp.lt.u64 %early, %now, %end; @%early bra again;\n"
    "  ld.param.u64 %at, [flag]; st.volatile.u32 [%at], 1; ret; }\n"
    ".visible .entry fail(.param .u64 unused" LAST_PARAMETERS "{ trap; }\n";
// clang-format on

#undef LAST_PARAMETERS
#undef PROLOGUE
#undef POINT_AT
#undef ADD
#undef STIR_AND_STORE

}  // namespace support
