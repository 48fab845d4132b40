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

void fatal_load_rules(void) {
    FILE *rules = fopen("rules.pb", "r");
    assert(rules != NULL);
}

void fatal_crash(void) { *(volatile char *)8 = 0; }
