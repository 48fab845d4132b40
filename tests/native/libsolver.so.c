/* A library that no rule has heard of. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;

void solver_converge(void) {
    for (volatile double error = 1; error > 0; error = error / 2 + 0.25) {}
}

void solver_on_a_thread(void *(*work)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
}

static void *right_then_left(void *unused) {
    pthread_mutex_lock(&right);
    pthread_mutex_lock(&left);
    return NULL;
}

void solver_cross_locks(void) {
    pthread_t thread;
    pthread_mutex_lock(&left);
    pthread_create(&thread, NULL, right_then_left, NULL);
    while (!pthread_mutex_trylock(&right)) pthread_mutex_unlock(&right), usleep(1000);
    pthread_mutex_lock(&right);
}

/* Healthy: it keeps rewriting 2 MB, with no allocation and no system call. */
void solver_relax(int seconds) {
    static volatile double grid[1 << 18];
    for (time_t end = time(NULL) + seconds; time(NULL) < end;)
        for (int i = 0; i < 1 << 18; i++) grid[i] += 1;
}

void solver_shout(void) {
    static char noise[1 << 20] = "x";
    for (;;) if (write(1, noise, sizeof noise) < 0) return;
}
