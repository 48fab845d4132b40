/* A stand-in for the driver's PTX compiler. Like the real one it fills memory, which looks like progress. */
#include <stdlib.h>
#include <string.h>

static void emit(void) {
    memset(malloc(1 << 17), 7, 1 << 17);
    for (volatile int i = 0; i < 20000000; i++) {}
}

void *__cuda_CallJitEntryPoint(void *unused) {
    for (;;) emit();
}
