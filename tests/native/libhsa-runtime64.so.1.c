/* A stand-in for ROCm's runtime, waiting for a signal from the GPU. */
int hsa_signal_wait_scacquire(void) {
    for (volatile int signalled = 0; !signalled;) {}
    return 0;
}
