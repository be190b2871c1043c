#include "guard/uring/entries.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "guard/kept.h"
#include "memory/step_down.h"

namespace gpuvm::guard::uring {
namespace {

// What an operation's fields point to.
enum Form : uint8_t {
  none,
  buffer,
  vectors,
  sending,
  message,
  setting,  // a small structure that is read at submission
  update,   // the same in the second address
  result,   // a small structure that is used later
  results,  // two of them
  status,   // one in the second address
  path,
  paths,
  path_and_result,
  attribute,
  attribute_at_path,
  descriptors,
  events,
  futexes,
  advice,
  provision,
  unknown,
};

// By IORING_OP_*, as far as Linux 6.16.
// clang-format off
constexpr Form forms[] = {
    none, vectors, vectors, none,                   // NOP READV WRITEV FSYNC
    buffer, buffer, none, none,                     // READ_FIXED WRITE_FIXED POLL_ADD POLL_REMOVE
    none, message, message, setting,                // SYNC_FILE_RANGE SENDMSG RECVMSG TIMEOUT
    update, results, none, setting,                 // TIMEOUT_REMOVE ACCEPT ASYNC_CANCEL LINK_TIMEOUT
    setting, none, path, none,                      // CONNECT FALLOCATE OPENAT CLOSE
    descriptors, path_and_result, buffer, buffer,   // FILES_UPDATE STATX READ WRITE
    none, advice, sending, buffer,                  // FADVISE MADVISE SEND RECV
    path_and_result, setting, none, provision,      // OPENAT2 EPOLL_CTL SPLICE PROVIDE_BUFFERS
    none, none, none, paths,                        // REMOVE_BUFFERS TEE SHUTDOWN RENAMEAT
    path, path, paths, paths,                       // UNLINKAT MKDIRAT SYMLINKAT LINKAT
    none, attribute, attribute_at_path, attribute,  // MSG_RING FSETXATTR SETXATTR FGETXATTR
    attribute_at_path, none, unknown, sending,      // GETXATTR SOCKET URING_CMD SEND_ZC
    message, buffer, status, result,                // SENDMSG_ZC READ_MULTISHOT WAITID FUTEX_WAIT
    result, futexes, none, none,                    // FUTEX_WAKE FUTEX_WAITV FIXED_FD_INSTALL FTRUNCATE
    setting, none, unknown, events,                 // BIND LISTEN RECV_ZC EPOLL_WAIT
    vectors, vectors, result,                       // READV_FIXED WRITEV_FIXED PIPE
};
// clang-format on
static_assert(std::size(forms) == 63);

Form form_of(unsigned operation) { return operation < std::size(forms) ? forms[operation] : unknown; }

// The largest is that of statx.
void keep_structure(Word address) { Buffers::keep(address, 256); }

void keep_message(Word address) {
  for (const msghdr& header : kept<msghdr>(address)) {
    keep_buffer(address_of(header.msg_name), header.msg_namelen);
    keep_buffer(address_of(header.msg_control), header.msg_controllen);
    keep_vectors(address_of(header.msg_iov), header.msg_iovlen);
  }
}

void keep_futexes(Word array, size_t count) {
  struct Waiter {
    uint64_t value, address, flags;
  };
  constexpr size_t most = 128;
  for (const Waiter& waiter : kept<Waiter>(array, std::min(count, most)))
    Buffers::keep(waiter.address, sizeof(uint64_t));
}

}  // namespace

void give_up(const char* cause, const char* advice) {
  step_down(Level::staged, cause, advice ? advice : "Turn io_uring off in the program, if it can be.");
}

bool waits_with_memory(unsigned operation) {
  const Form form = form_of(operation);
  return form != none && form != setting;
}

void keep_named_by(const Entry& entry) {
  const Word first = entry.address, second = entry.address2;
  const size_t length = entry.length;
  Form form = form_of(entry.operation);
  if ((form == buffer || form == vectors) && entry.attributes) form = unknown;
  if (entry.flags & Entry::selects_buffer && has_unseen_buffers)
    return give_up("io_uring chooses among buffers that gpuvm cannot see");
  switch (form) {
    case none: return;
    case buffer: return keep_buffer(first, length);
    case vectors: return keep_vectors(first, length);
    case sending:
      keep_structure(second);
      return entry.priority & Entry::is_vectorized ? keep_vectors(first, length) : keep_buffer(first, length);
    case message: return keep_message(first);
    case setting:
    case result: return keep_structure(first);
    case update:
    case status: return keep_structure(second);
    case results: return keep_structure(first), keep_structure(second);
    case path: return Buffers::text(first);
    case paths: return Buffers::text(first), Buffers::text(second);
    case path_and_result: return Buffers::text(first), keep_structure(second);
    case attribute_at_path: Buffers::text(entry.address3); [[fallthrough]];
    case attribute: return Buffers::text(first), keep_buffer(second, length);
    case descriptors: return keep_buffer(first, length * sizeof(int));
    case events: return keep_buffer(first, length * sizeof(epoll_event));
    case futexes: return keep_futexes(first, length);
    case advice: return Buffers::keep(first, second ? second : length);
    case provision: return Buffers::keep(first, length * as_count(entry.descriptor));
    case unknown: return give_up("the program gives io_uring an operation whose memory gpuvm cannot tell");
  }
}

}  // namespace gpuvm::guard::uring
