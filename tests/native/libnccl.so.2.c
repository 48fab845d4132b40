/* A stand-in for NCCL, waiting for a rank that never comes. */
int ncclAllReduce(void) {
    for (volatile int arrived = 0; !arrived;) {}
    return 0;
}
