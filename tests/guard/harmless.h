#pragma once

// Functions of libc that look as if they needed a guard, and do not.
inline constexpr const char* harmless_functions =
    // No pointer reaches the kernel.
    "alarm close close_range dup dup2 dup3 epoll_create epoll_create1 eventfd exit fallocate fanotify_init "
    "fchdir fchmod fchown fdatasync flock fsmount fsync ftruncate getegid geteuid getgid getpgid getpgrp "
    "getpid "
    "getppid getpriority getsid gettid getuid inotify_init inotify_init1 inotify_rm_watch ioperm iopl kill "
    "listen lseek msgget pause personality pidfd_getfd pidfd_open pkey_alloc pkey_free process_mrelease "
    "readahead reboot sched_get_priority_max sched_get_priority_min sched_getscheduler sched_yield semget "
    "setfsgid setfsuid setgid setns setpgid setpriority setregid setresgid setresuid setreuid setsid setuid "
    "shmget shutdown socket sync sync_file_range syncfs tee tgkill timer_delete timer_getoverrun "
    "timerfd_create "
    "umask unshare vhangup "
    // The processor touches the argument, so a protected page faults as usual.
    "getcpu gettimeofday getwd settimeofday syslog time "
    // They change no byte and no protection.
    "msync munlock munlockall "
    // The handlers of pthread_atfork serve fork.
    "fork";
