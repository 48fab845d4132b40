/* The ways in which a native library takes its process down. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

void fatal_say_and_exit(int descriptor, const char *words, int status) {
    fputs(words, descriptor == 1 ? stdout : stderr);
    exit(status);
}

void fatal_say_and_abort(const char *words) {
    fputs(words, stderr);
    abort();
}

/* A report masks whatever repeats a string of the cell, so the words that a test looks for come from here. */
void fatal_reserve(void) { fatal_say_and_exit(2, "Cuda failure: 2\nops.cu:51\nAborting...\n", 1); }

void fatal_start(void) { fatal_say_and_exit(1, "CUDA error at main.cu:12 code=35(cudaErrorInsufficientDriver)\n", 1); }

void fatal_convolve(void) { fatal_say_and_abort("CUDA error at conv.cu:40 code=700(cudaErrorIllegalAddress)\n"); }

void fatal_new(void) { fatal_say_and_abort("terminate called after throwing an instance of 'std::bad_alloc'\n"); }

void fatal_solve(int steps) {
    char *words = malloc(5 * steps + 16), *end = words;
    while (steps--) end += sprintf(end, "step\n");
    sprintf(end, "solver gave up\n");
    fatal_say_and_exit(2, words, 3);
}

void fatal_load_rules(void) {
    FILE *rules = fopen("rules.pb", "r");
    assert(rules != NULL);
}

void fatal_crash(void) { *(volatile char *)8 = 0; }
