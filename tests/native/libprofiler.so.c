/* For LD_PRELOAD: it takes over one call, and never gives it back. */
#include <sched.h>

int getloadavg(double *loads, int count) {
    for (;;) sched_yield();
}
