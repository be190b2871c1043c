// Calls that take paths, or fill in facts about files.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/time.h>
#include <utime.h>

#include <cstdio>

#include "guard/buffers.h"
#include "memory/proc_views.h"

namespace gpuvm::guard {
namespace {

// The other commands take a number, or leave garbage in the argument's place.
bool takes_structure(int command) {
  constexpr int get_owner_uids = 17;
  return (command >= F_GETLK && command <= F_SETLKW) || (command >= F_SETOWN_EX && command <= get_owner_uids) ||
         (command >= F_OFD_GETLK && command <= F_OFD_SETLKW) ||
         (command >= F_GET_RW_HINT && command <= F_SET_FILE_RW_HINT);
}

template <class Rules>
Word open_descriptor(Call& call) {
  const Word descriptor = with_buffers_held<Rules>(call);
  if (!is_own_call()) note_opened(as_int(descriptor));
  return descriptor;
}

template <class Rules>
Word open_stream(Call& call) {
  const Word stream = with_buffers_held<Rules>(call);
  if (stream && !is_own_call()) note_opened(as_pointer<FILE>(stream)->_fileno);
  return stream;
}

}  // namespace

GPUVM_RULES(open, text(a))
GPUVM_RULES(openat, text(b))
GPUVM_RULES(openat2, text(b), in(c, d))

GUARD_BOTH(open, open_descriptor<Rules_open>);
GUARD_FUNCTION(open64, open_descriptor<Rules_open>);
GUARD_FUNCTION(__open, open_descriptor<Rules_open>);
GUARD_FUNCTION(__open64, open_descriptor<Rules_open>);
GUARD_FUNCTION(__open_2, open_descriptor<Rules_open>);
GUARD_FUNCTION(__open64_2, open_descriptor<Rules_open>);
GUARD_BOTH(openat, open_descriptor<Rules_openat>);
GUARD_FUNCTION(openat64, open_descriptor<Rules_openat>);
GUARD_FUNCTION(__openat_2, open_descriptor<Rules_openat>);
GUARD_FUNCTION(__openat64_2, open_descriptor<Rules_openat>);
GUARD_BOTH(openat2, open_descriptor<Rules_openat2>);
GUARD_BOTH(creat, open_descriptor<Rules_open>);
GUARD_FUNCTION(creat64, open_descriptor<Rules_open>);
BOTH(memfd_create, text(a));
BOTH(name_to_handle_at, text(b), unsized(c), out<int>(d));
BOTH(open_by_handle_at, unsized(b));
GUARD_FUNCTION(fopen, open_stream<Rules_open>);
GUARD_FUNCTION(fopen64, open_stream<Rules_open>);
GUARD_FUNCTION(_IO_fopen, open_stream<Rules_open>);
GUARD_FUNCTION(_IO_file_fopen, open_stream<Rules_openat>);
GUARD_FUNCTION(_IO_file_open, open_stream<Rules_openat>);
GUARD_FUNCTION(freopen, open_stream<Rules_open>);
GUARD_FUNCTION(freopen64, open_stream<Rules_open>);
GUARD_FUNCTION(setmntent, open_stream<Rules_open>);
GUARD_FUNCTION(__setmntent, open_stream<Rules_open>);
BOTH(fcntl, if (takes_structure(as_int(b))) unsized(c));
LIKE(fcntl64, fcntl);
LIKE(__fcntl, fcntl);
BOTH(pipe, out<int>(a, 2));
LIKE(__pipe, pipe);
BOTH(pipe2, out<int>(a, 2));

BOTH(stat, text(a), out<struct stat>(b));
LIKE(stat64, stat);
BOTH(lstat, text(a), out<struct stat>(b));
LIKE(lstat64, lstat);
BOTH(fstat, out<struct stat>(b));
LIKE(fstat64, fstat);
LIKE(_IO_file_stat, fstat);
NUMBER(newfstatat, text(b), out<struct stat>(c));
LIKE(fstatat, newfstatat);
LIKE(fstatat64, newfstatat);
LIKE(__xstat, newfstatat);
LIKE(__xstat64, newfstatat);
LIKE(__lxstat, newfstatat);
LIKE(__lxstat64, newfstatat);
FUNCTION(__fxstat, out<struct stat>(c));
LIKE(__fxstat64, __fxstat);
FUNCTION(__fxstatat, text(c), out<struct stat>(d));
LIKE(__fxstatat64, __fxstatat);
BOTH(statx, text(b), out<struct statx>(e));
BOTH(statfs, text(a), out<struct statfs>(b));
LIKE(statfs64, statfs);
LIKE(__statfs, statfs);
BOTH(fstatfs, out<struct statfs>(b));
LIKE(fstatfs64, fstatfs);
LIKE(statvfs, open);
LIKE(statvfs64, open);
LIKE(pathconf, open);
LIKE(ftok, open);
BOTH(access, text(a));
LIKE(eaccess, access);
LIKE(euidaccess, access);
BOTH(faccessat, text(b));
NUMBER(faccessat2, text(b));

BOTH(chdir, text(a));
BOTH(chroot, text(a));
BOTH(getcwd, out<char>(a, b));
LIKE(__getcwd_chk, getcwd);
LIKE(__getwd_chk, getcwd);
BOTH(mkdir, text(a));
BOTH(mkdirat, text(b));
BOTH(rmdir, text(a));
LIKE(opendir, open);
LIKE(scandir, open);
LIKE(scandir64, open);
LIKE(scandirat, openat);
LIKE(scandirat64, openat);
NUMBER(getdents, out(b, static_cast<unsigned>(c)));
BOTH(getdents64, out(b, static_cast<unsigned>(c)));
LIKE(getdirentries, getdents64);
LIKE(getdirentries64, getdents64);

BOTH(mknod, text(a));
BOTH(mknodat, text(b));
LIKE(__xmknod, mknodat);
FUNCTION(__xmknodat, text(c));
LIKE(mkfifo, mknod);
LIKE(mkfifoat, mknodat);
BOTH(link, text(a), text(b));
BOTH(linkat, text(b), text(d));
BOTH(symlink, text(a), text(b));
BOTH(symlinkat, text(a), text(c));
BOTH(readlink, text(a), out(b, c));
LIKE(__readlink_chk, readlink);
BOTH(readlinkat, text(b), out(c, d));
LIKE(__readlinkat_chk, readlinkat);
FUNCTION(ttyname_r, out<char>(b, c));
LIKE(__ttyname_r_chk, ttyname_r);
BOTH(rename, text(a), text(b));
BOTH(renameat, text(b), text(d));
BOTH(renameat2, text(b), text(d));
BOTH(unlink, text(a));
LIKE(remove, unlink);
BOTH(unlinkat, text(b));
BOTH(truncate, text(a));
LIKE(truncate64, truncate);

BOTH(chmod, text(a));
LIKE(lchmod, chmod);
BOTH(fchmodat, text(b));
BOTH(chown, text(a));
BOTH(lchown, text(a));
BOTH(fchownat, text(b));
BOTH(utime, text(a), in<utimbuf>(b));
BOTH(utimes, text(a), in<timeval>(b, 2));
LIKE(lutimes, utimes);
BOTH(futimesat, text(b), in<timeval>(c, 2));
BOTH(utimensat, text(b), in<timespec>(c, 2));
FUNCTION(futimens, in<timespec>(b, 2));

BOTH(getxattr, text(a), text(b), out(c, d));
BOTH(lgetxattr, text(a), text(b), out(c, d));
BOTH(fgetxattr, text(b), out(c, d));
BOTH(setxattr, text(a), text(b), in(c, d));
BOTH(lsetxattr, text(a), text(b), in(c, d));
BOTH(fsetxattr, text(b), in(c, d));
BOTH(listxattr, text(a), out(b, c));
BOTH(llistxattr, text(a), out(b, c));
BOTH(flistxattr, out(b, c));
BOTH(removexattr, text(a), text(b));
BOTH(lremovexattr, text(a), text(b));
BOTH(fremovexattr, text(b));

BOTH(inotify_add_watch, text(b));
BOTH(fanotify_mark, text(e));
BOTH(mount, text(a), text(b), text(c), unsized(e));
BOTH(umount2, text(a));
LIKE(umount, umount2);
BOTH(pivot_root, text(a), text(b));
BOTH(open_tree, text(b));
BOTH(move_mount, text(b), text(d));
BOTH(mount_setattr, text(b), in(d, e));
BOTH(fsopen, text(a));
BOTH(fspick, text(b));
BOTH(fsconfig, text(c), text(d), in<char>(d, as_count(e)));
BOTH(swapon, text(a));
BOTH(swapoff, text(a));
BOTH(acct, text(a));
BOTH(quotactl, text(b), unsized(d));

}  // namespace gpuvm::guard
