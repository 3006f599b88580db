// Preloaded, this makes a pause look like a suspend: the monotonic clock skips it, and the wall
// clock and the uptime do not. The file SLEPT has the nanoseconds to skip.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>

#define SECOND 1000000000

static int (*real_clock)(clockid_t, struct timespec *);
static const volatile int64_t *slept;

__attribute__((constructor)) static void load(void) {
  real_clock = dlsym(RTLD_NEXT, "clock_gettime");
  slept = mmap(0, sizeof *slept, PROT_READ, MAP_SHARED, open(SLEPT, O_RDONLY | O_CLOEXEC), 0);
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  if (!slept) load();
  int64_t skipped;
  int outcome;
  // Again if the pause fell between the two readings.
  do {
    skipped = *slept;
    outcome = real_clock(clock, time);
  } while (skipped != *slept);
  if (clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE) {
    int64_t awake = (int64_t)time->tv_sec * SECOND + time->tv_nsec - skipped;
    *time = (struct timespec){awake / SECOND, awake % SECOND};
  }
  return outcome;
}
