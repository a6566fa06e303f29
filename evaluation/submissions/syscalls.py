"""The numbers of the system calls that a confined submission may make.

Each entry is name:x86-64:aarch64, and aarch64 lacks the oldest calls. Any call that is not here
fails as if the kernel did not have it, so those that later kernels add are closed too.
"""

MACHINES = ("x86_64", "aarch64")

# Landlock says which files these reach.
_FILES = """
read:0:63 write:1:64 close:3:57 stat:4: fstat:5:80 lstat:6: newfstatat:262:79 statx:332:291
statfs:137:43 fstatfs:138:44 lseek:8:62 pread64:17:67 pwrite64:18:68 readv:19:65 writev:20:66
preadv:295:69 pwritev:296:70 preadv2:327:286 pwritev2:328:287 access:21: faccessat:269:48
faccessat2:439:439 pipe:22: pipe2:293:59 dup:32:23 dup2:33: dup3:292:24 close_range:436:436
sendfile:40:71 copy_file_range:326:285 splice:275:76 flock:73:32 fsync:74:82 fdatasync:75:83
ftruncate:77:46 fadvise64:221:223 getdents:78: getdents64:217:61 getcwd:79:17 chdir:80:49
fchdir:81:50 rename:82: renameat:264:38 renameat2:316:276 mkdir:83: mkdirat:258:34 rmdir:84:
creat:85: link:86: linkat:265:37 unlink:87: unlinkat:263:35 symlink:88: symlinkat:266:36
readlink:89: readlinkat:267:78 mknod:133: mknodat:259:33 umask:95:166
"""
_MEMORY = """
mmap:9:222 mprotect:10:226 munmap:11:215 brk:12:214 mremap:25:216 msync:26:227 madvise:28:233
membarrier:324:283 mbind:237:235 get_mempolicy:239:236 set_mempolicy:238:237
"""
_WAITING = """
poll:7: ppoll:271:73 select:23: pselect6:270:72 epoll_create:213: epoll_create1:291:20
epoll_ctl:233:21 epoll_wait:232: epoll_pwait:281:22 epoll_pwait2:441:441 eventfd:284:
eventfd2:290:19 futex:202:98 futex_waitv:449:449 pause:34: nanosleep:35:101 clock_nanosleep:230:115
sched_yield:24:124 getitimer:36:102 setitimer:38:103 alarm:37: timer_create:222:107
timer_settime:223:110 timer_gettime:224:108 timer_getoverrun:225:109 timer_delete:226:111
timerfd_create:283:85 timerfd_settime:286:86 timerfd_gettime:287:87 restart_syscall:219:128
sendto:44:206 recvfrom:45:207 sendmsg:46:211 recvmsg:47:212 shutdown:48:210 getsockname:51:204
getpeername:52:205 getsockopt:55:209 setsockopt:54:208
"""
_ITSELF = """
fork:57: vfork:58: execve:59:221 execveat:322:281 exit:60:93 exit_group:231:94 wait4:61:260
waitid:247:95 setsid:112:157 setpgid:109:154 prctl:157:167 arch_prctl:158: set_tid_address:218:96
set_robust_list:273:99 rseq:334:293 setrlimit:160:164 rt_sigaction:13:134 rt_sigprocmask:14:135
rt_sigreturn:15:139 rt_sigpending:127:136 rt_sigtimedwait:128:137 rt_sigsuspend:130:133
sigaltstack:131:132 signalfd4:289:74 setuid:105:146 setgid:106:144 setresuid:117:147
setresgid:119:149
"""
_FACTS = """
getpid:39:172 getppid:110:173 gettid:186:178 getuid:102:174 geteuid:107:175 getgid:104:176
getegid:108:177 getresuid:118:148 getresgid:120:150 getgroups:115:158 getpgrp:111: getpgid:121:155
getsid:124:156 getrlimit:97:163 getrusage:98:165 getpriority:140:141 getcpu:309:168
getrandom:318:278 sched_getaffinity:204:123 sched_getparam:143:121 sched_getscheduler:145:120
sched_get_priority_max:146:125 sched_get_priority_min:147:126 uname:63:160 sysinfo:99:179
times:100:153 time:201: gettimeofday:96:169 clock_gettime:228:113 clock_getres:229:114
"""
# These have rules of their own in seccomp.py.
_RULED = """
open:2: openat:257:56 clone:56:220 socket:41:198 socketpair:53:199 fcntl:72:25 ioctl:16:29
setpriority:141:140 kill:62:129 tkill:200:130 tgkill:234:131 rt_sigqueueinfo:129:138
rt_tgsigqueueinfo:297:240 sched_setaffinity:203:122 prlimit64:302:261 chmod:90: fchmod:91:52
fchmodat:268:53 utimensat:280:88 truncate:76:45 chown:92: fchown:93:55 lchown:94: fchownat:260:54
getxattr:191:8 lgetxattr:192:9 fgetxattr:193:10 listxattr:194:11 llistxattr:195:12 flistxattr:196:13
setxattr:188:5 lsetxattr:189:6 fsetxattr:190:7
"""
# Even --sandbox lacks these: they start threads that are not counted, or mount file systems.
_UNCOUNTED = "clone3:435:435 io_uring_setup:425:425 unshare:272:97"


def _numbers(table: str, machine: str) -> dict[str, int]:
    column = 1 + MACHINES.index(machine)
    rows = (entry.split(":") for entry in table.split())
    return {row[0]: int(row[column]) for row in rows if row[column]}


def free_calls(machine: str) -> dict[str, int]:
    """Those that are allowed whatever their arguments."""
    return _numbers(_FILES + _MEMORY + _WAITING + _ITSELF + _FACTS, machine)


def uncounted_calls(machine: str) -> dict[str, int]:
    return _numbers(_UNCOUNTED, machine)


def ruled_calls(machine: str) -> dict[str, int]:
    return _numbers(_RULED, machine)
