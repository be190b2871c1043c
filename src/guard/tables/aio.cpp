// Linux's own asynchronous I/O, which libaio uses.
#include <linux/aio_abi.h>

#include "guard/kept.h"

namespace gpuvm::guard {
namespace {

void keep_request(const iocb& request) {
  switch (request.aio_lio_opcode) {
    case IOCB_CMD_PREAD:
    case IOCB_CMD_PWRITE: return keep_buffer(request.aio_buf, request.aio_nbytes);
    case IOCB_CMD_PREADV:
    case IOCB_CMD_PWRITEV: return keep_vectors(request.aio_buf, request.aio_nbytes);
    default: return;
  }
}

// Linux submits those before the first bad one.
void keep_requests(Word list, long count) {
  for (long index = 0; index < count; ++index) {
    const auto pointer = kept<Word>(list + index * sizeof(Word));
    const auto request = kept<iocb>(pointer.empty() ? 0 : pointer[0]);
    if (request.empty()) return;
    keep_request(request[0]);
  }
}

}  // namespace

NUMBER(io_setup, out<aio_context_t>(b));
NUMBER(io_submit, keep_requests(c, static_cast<long>(b)));
NUMBER(io_cancel, in<iocb>(b), out<io_event>(c));
NUMBER(io_getevents, out<io_event>(d, c), in<timespec>(e));
NUMBER(io_pgetevents, out<io_event>(d, c), in<timespec>(e), signal_set_and_size(f));

}  // namespace gpuvm::guard
