// Preloaded into a test's child process, this breaks one step of its work on the files under one folder.
// A step is the first read, write or sync of a file. Once broken it stays broken, as a full disk does.

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_STEPS = 256, LONGEST = 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char folder[LONGEST], steps[MOST_STEPS][LONGEST + 8];
static int seen, doomed, kills;

// Steps count from zero. An empty folder turns the faults off.
void break_step(const char *under, int step, int kill) {
    pthread_mutex_lock(&lock);
    snprintf(folder, sizeof folder, "%s", under);
    seen = 0, doomed = step, kills = kill;
    pthread_mutex_unlock(&lock);
}

// The operation and the path, or nothing if the work had fewer steps.
const char *broken_step(void) { return doomed < seen ? steps[doomed] : ""; }

static int is_broken(const char *operation, int fd) {
    char link[32], path[LONGEST] = "", step[sizeof *steps];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    // Dying in a read leaves the same files as dying in the next write.
    if (kills && !strcmp(operation, "read")) return 0;
    if (!*folder || readlink(link, path, sizeof path - 1) < 0 || strncmp(path, folder, strlen(folder))) return 0;
    snprintf(step, sizeof step, "%s %s", operation, path);
    pthread_mutex_lock(&lock);
    int number = 0;
    while (number < seen && strcmp(steps[number], step)) number++;
    if (number == seen && seen < MOST_STEPS) strcpy(steps[seen++], step);
    pthread_mutex_unlock(&lock);
    return number == doomed;
}

static int fail(int error) {
    if (kills) raise(SIGKILL);
    errno = error;
    return -1;
}

ssize_t read(int fd, void *data, size_t size) {
    return is_broken("read", fd) ? fail(EIO) : syscall(SYS_read, fd, data, size);
}

ssize_t pread(int fd, void *data, size_t size, off_t at) {
    return is_broken("read", fd) ? fail(EIO) : syscall(SYS_pread64, fd, data, size, at);
}

// A broken write gets half of its bytes out.
ssize_t write(int fd, const void *data, size_t size) {
    int broken = is_broken("write", fd);
    ssize_t written = syscall(SYS_write, fd, data, broken ? size / 2 : size);
    return broken ? fail(ENOSPC) : written;
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t at) {
    int broken = is_broken("write", fd);
    ssize_t written = syscall(SYS_pwrite64, fd, data, broken ? size / 2 : size, at);
    return broken ? fail(ENOSPC) : written;
}

int fsync(int fd) { return is_broken("sync", fd) ? fail(EIO) : syscall(SYS_fsync, fd); }

ssize_t pread64(int, void *, size_t, off64_t) __attribute__((alias("pread")));
ssize_t pwrite64(int, const void *, size_t, off64_t) __attribute__((alias("pwrite")));
int fdatasync(int) __attribute__((alias("fsync")));
