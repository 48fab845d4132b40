/* A stand-in for the CUDA driver, for the tour and the tests. Its calls spin, as a wedged driver's do, for
   $STAND_IN_SECONDS, or for ever if that is not set. */
#include <stdlib.h>
#include <time.h>

static int spin(void) {
    const char *limit = getenv("STAND_IN_SECONDS");
    time_t start = time(NULL);
    while (!limit || time(NULL) - start < atoi(limit))
        for (volatile int i = 0; i < 10000000; i++) {}
    return 0;
}

int cuInit(unsigned flags) { return spin(); }
int cuStreamSynchronize(void *stream) { return spin(); }
int cuMemAlloc_v2(void *pointer, size_t size) { return spin(); }
int cuDeviceGet(int *device, int ordinal) { return *device = 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return 0; }
