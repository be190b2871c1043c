// Calls that move the program's bytes: descriptors, streams, sockets and messages.
#include <aio.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <cstdio>
#include <span>

#include "guard/buffers.h"
#include "guard/notifications.h"
#include "os/sandbox.h"

namespace gpuvm::guard {
namespace {

// A thread of libc's, with all signals blocked, serves the request after the call has returned.
void keep_request(Buffers& call, Word address) {
  auto* request = call.peek_like_libc<aiocb>(address);
  if (!request) return;
  Buffers::keep(address, sizeof(aiocb));
  lead_to_entry(request->aio_sigevent);
  Buffers::keep(address_of(request->aio_buf), request->aio_nbytes);
}

// lio_listio(mode, list, count, event)
Word start_requests(Call& call) {
  Buffers held(call);
  const size_t count = as_count(call.c);
  if (const auto* first = held.peek_like_libc<const Word>(call.b, count))
    for (const Word request : std::span(first, count)) keep_request(held, request);
  sigevent event{};
  if (as_int(call.a) == LIO_NOWAIT) lead_to_entry(held, held.d, event);
  return held.forward();
}

void remote_vectors(Buffers& call, Word process, Word array, Word count, Buffers::Use use) {
  // Without asking Linux, the process may be this one.
  if (!runtime_in_use || os::sandboxed || os::sys(SYS_tgkill, os::sys(SYS_getpid), as_int(process), 0) == 0)
    call.vectors(array, count, use);
  else
    call.in<iovec>(array, count);
}

}  // namespace

TRANSFER(read, SYS_read, out, b, c);
LIKE(__read, read);
TRANSFER(__read_chk, no_number, out, b, c);
TRANSFER(pread64, SYS_pread64, out, b, c);
TRANSFER(pread, no_number, out, b, c);
LIKE(__pread64, pread64);
LIKE(__pread_chk, pread64);
LIKE(__pread64_chk, pread64);
TRANSFER(write, SYS_write, in, b, c);
LIKE(__write, write);
TRANSFER(pwrite64, SYS_pwrite64, in, b, c);
TRANSFER(pwrite, no_number, in, b, c);
LIKE(__pwrite64, pwrite64);

BOTH(readv, vectors(b, as_count(c), received));
BOTH(preadv, vectors(b, as_count(c), received));
BOTH(preadv2, vectors(b, as_count(c), received));
LIKE(preadv64, preadv);
LIKE(preadv64v2, preadv2);
BOTH(writev, vectors(b, as_count(c), sent));
BOTH(pwritev, vectors(b, as_count(c), sent));
BOTH(pwritev2, vectors(b, as_count(c), sent));
LIKE(pwritev64, pwritev);
LIKE(pwritev64v2, pwritev2);
BOTH(process_vm_readv, vectors(b, c, received), remote_vectors(*this, a, d, e, sent));
BOTH(process_vm_writev, vectors(b, c, sent), remote_vectors(*this, a, d, e, received));
BOTH(vmsplice, vectors(b, c, kept), vectors(b, c, received));
BOTH(splice, out<off_t>(b), out<off_t>(d));
BOTH(copy_file_range, out<off_t>(b), out<off_t>(d));
BOTH(sendfile, out<off_t>(c));
LIKE(sendfile64, sendfile);
FUNCTION(eventfd_read, out<uint64_t>(b));

BOTH(getrandom, out(a, b));
LIKE(getentropy, getrandom);
LIKE(arc4random_buf, getrandom);

// Long transfers bypass the stream's buffer. The other stdio functions touch each byte themselves.
TRANSFER(fread, no_number, out, a, (b * c));
TRANSFER(fread_unlocked, no_number, out, a, (b * c));
LIKE(_IO_fread, fread);
FUNCTION(__fread_chk, out(a, c* d));
LIKE(__fread_unlocked_chk, __fread_chk);
LIKE(_IO_sgetn, read);
LIKE(_IO_file_read, read);
TRANSFER(fwrite, no_number, in, a, (b * c));
TRANSFER(fwrite_unlocked, no_number, in, a, (b * c));
LIKE(_IO_fwrite, fwrite);
LIKE(_IO_do_write, write);
LIKE(_IO_file_write, write);
LIKE(_IO_file_xsputn, write);
FUNCTION(setbuf, keep(b, BUFSIZ));
FUNCTION(setbuffer, keep(b, c));
LIKE(_IO_setbuffer, setbuffer);
LIKE(_IO_file_setbuf, setbuffer);
FUNCTION(setvbuf, keep(b, d));
LIKE(_IO_setvbuf, setvbuf);

FUNCTION(aio_read, keep_request(*this, a));
LIKE(aio_read64, aio_read);
LIKE(aio_write, aio_read);
LIKE(aio_write64, aio_read);
FUNCTION(aio_fsync, keep(b, sizeof(aiocb)); if (b) lead_to_entry(as_pointer<aiocb>(b)->aio_sigevent));
LIKE(aio_fsync64, aio_fsync);
GUARD_FUNCTION(lio_listio, start_requests);
GUARD_FUNCTION(lio_listio64, start_requests);

FUNCTION(send, buffer(b, c, sent_with(d)));
LIKE(__send, send);
BOTH(sendto, buffer(b, c, sent_with(d)), in<char>(e, as_count(f)));
BOTH(sendmsg, message(b, sent_with(c)));
BOTH(sendmmsg, messages(b, c, sent_with(d)));
TRANSFER(recv, no_number, out, b, c);
LIKE(__recv_chk, read);
BOTH(recvfrom, out(b, c), out_sized_by(e, e ? f : 0));
FUNCTION(__recvfrom_chk, out(b, c), out_sized_by(f, f ? g : 0));
BOTH(recvmsg, message(b, received));
BOTH(recvmmsg, messages(b, c, received), out<timespec>(e));
BOTH(bind, in(b, as_count(c)));
BOTH(connect, in(b, as_count(c)));
LIKE(__connect, connect);
BOTH(accept, out_sized_by(b, c));
BOTH(accept4, out_sized_by(b, c));
BOTH(getsockname, out_sized_by(b, c));
BOTH(getpeername, out_sized_by(b, c));
BOTH(socketpair, out<int>(d, 2));

LIKE(mq_send, write);
BOTH(mq_timedsend, in(b, c), in<timespec>(e));
FUNCTION(mq_receive, out(b, c), out<unsigned>(d));
BOTH(mq_timedreceive, out(b, c), out<unsigned>(d), in<timespec>(e));
BOTH(msgsnd, in(b, sizeof(long) + c));
BOTH(msgrcv, out(b, sizeof(long) + c));

}  // namespace gpuvm::guard
