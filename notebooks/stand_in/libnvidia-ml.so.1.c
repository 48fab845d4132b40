/* A stand-in for NVML that the real pynvml loads. It checks how we use the interface, not how a driver behaves.

   With no settings it shows one idle GPU. Each call reads "name=number" settings from the file $STAND_IN_GPU,
   where "1.name" applies to the second device only:
     count        devices                      init         what initialisation returns
     busy         utilisation, in percent      error        what every device call returns; -1 never returns
     used         MiB in use                   no_rates     utilisation is not supported, as under MIG
     pid, pid2    processes with a context     no_memory    memory is not supported, as with unified memory
     worker       the PID in the samples       mode, xid    compute mode; an Xid event to deliver
     still        the work touches no memory   recovery     the recovery action, which outlasts an Xid
     driver       its major version            transient    persistence mode is off
     total        MiB of memory, 16384         garbled      the name is not UTF-8, as on WSL 2 with driver 555
     slices       a bit for each MIG slice     gpm          a slice's utilisation can be read, as from Hopper on
   Only the second device can be split. Its slice in place 2 has settings such as "102.used". */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, TIMEOUT = 10 };
typedef intptr_t Gpu; /* The index, plus one. */
typedef struct { unsigned pid; uint64_t memory; unsigned instances[2]; } Process;
typedef struct { unsigned pid; uint64_t time; unsigned sm, memory, encoder, decoder; } Sample;
typedef struct { Gpu gpu; uint64_t type, xid; unsigned instances[2]; } Event;

typedef struct { unsigned version, count; Gpu *first, *second; struct { unsigned id; int result; double value; } metric; } Metrics;
typedef struct { unsigned id, scope; int64_t time, latency; int type, result; uint64_t value; } Field;

static long get(Gpu gpu, const char *name) {
    const char *path = getenv("STAND_IN_GPU");
    FILE *file = path ? fopen(path, "r") : NULL;
    char key[32], own[48];
    long value, result = 0;
    snprintf(own, sizeof own, "%d.%s", (int)gpu - 1, name);
    while (file && fscanf(file, " %31[^=]=%ld", key, &value) == 2)
        if (!strcmp(key, name) || !strcmp(key, own)) result = value;
    if (file) fclose(file);
    return result;
}

static int status(Gpu gpu) {
    while (get(gpu, "error") < 0) usleep(20000);
    return get(gpu, "error");
}

static int is_slice(Gpu gpu) { return gpu > 100; }
static int has_no_rates(Gpu gpu) { return get(gpu, "no_rates") || get(gpu, "slices") || is_slice(gpu); }

const char *nvmlErrorString(int code) { return "stand-in"; }
int nvmlInitWithFlags(unsigned flags) { return get(0, "init"); }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { snprintf(text, size, "%ld.1", get(0, "driver") ?: 590); return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = get(0, "count") ?: 1; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu *gpu) { return status(*gpu = index + 1); }
int nvmlDeviceGetName(Gpu gpu, char *text, unsigned size) { strncpy(text, get(gpu, "garbled") ? "\xf8\x95\xa0\x81" : "Stand-in GPU", size); return status(gpu); }
int nvmlDeviceGetUUID(Gpu gpu, char *text, unsigned size) { snprintf(text, size, is_slice(gpu) ? "MIG-%d" : "GPU-%d000", (int)gpu - 1); return status(gpu); }
int nvmlDeviceGetPowerUsage(Gpu gpu, unsigned *milliwatts) { *milliwatts = 25000 + (get(gpu, "still") ? 300 : 2500) * get(gpu, "busy"); return status(gpu); }
int nvmlDeviceGetEnforcedPowerLimit(Gpu gpu, unsigned *milliwatts) { *milliwatts = 300000; return status(gpu); }
int nvmlDeviceGetPersistenceMode(Gpu gpu, int *mode) { *mode = !get(gpu, "transient"); return status(gpu); }
int nvmlDeviceGetPcieThroughput(Gpu gpu, int direction, unsigned *kilobytes) { *kilobytes = 0; return status(gpu); }
int nvmlDeviceGetFieldValues(Gpu gpu, int count, Field *field) {
    field->result = field->id == 230 ? SUCCESS : NOT_SUPPORTED, field->value = get(gpu, "recovery");
    return status(gpu);
}
int nvmlDeviceGetComputeMode(Gpu gpu, int *mode) { *mode = get(gpu, "mode"); return status(gpu); }
int nvmlDeviceGetCudaComputeCapability(Gpu gpu, int *major, int *minor) { *major = 12, *minor = 0; return status(gpu); }

int nvmlDeviceGetUtilizationRates(Gpu gpu, unsigned *rates) {
    rates[0] = get(gpu, "busy"), rates[1] = get(gpu, "still") ? 0 : rates[0] / 3;
    return has_no_rates(gpu) ? NOT_SUPPORTED : status(gpu);
}

int nvmlDeviceGetMemoryInfo(Gpu gpu, uint64_t *bytes) {
    if (get(gpu, "slices")) return NO_PERMISSION;
    bytes[0] = (uint64_t)(get(gpu, "total") ?: 16384) << 20, bytes[2] = (uint64_t)get(gpu, "used") << 20, bytes[1] = bytes[0] - bytes[2];
    return get(gpu, "no_memory") ? NOT_SUPPORTED : status(gpu);
}

int nvmlDeviceGetComputeRunningProcesses_v3(Gpu gpu, unsigned *count, Process *list) {
    if (get(gpu, "slices")) return NO_PERMISSION;
    unsigned pids[] = {get(gpu, "pid"), get(gpu, "pid2")}, room = *count;
    *count = !!pids[0] + !!pids[1];
    if (room < *count) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) list[i] = (Process){pids[i], ((uint64_t)get(gpu, "used") << 20) / *count};
    return status(gpu);
}

int nvmlDeviceGetProcessUtilization(Gpu gpu, Sample *list, unsigned *count, uint64_t since) {
    if (has_no_rates(gpu)) return NOT_SUPPORTED;
    *count = 1;
    if (!list) return INSUFFICIENT_SIZE;
    *list = (Sample){get(gpu, "worker") ?: get(gpu, "pid"), since + 1, get(gpu, "busy")};
    return list->pid && list->sm ? status(gpu) : NOT_FOUND;
}

int nvmlDeviceGetMigMode(Gpu gpu, unsigned *now, unsigned *next) { *now = *next = !!get(gpu, "slices"); return status(gpu); }
int nvmlDeviceGetMaxMigDeviceCount(Gpu gpu, unsigned *count) { *count = 7; return status(gpu); }
int nvmlDeviceGetGpuInstanceId(Gpu slice, unsigned *id) { *id = (slice - 1) % 100; return status(slice); }
int nvmlDeviceGetMigDeviceHandleByIndex(Gpu gpu, unsigned index, Gpu *slice) {
    *slice = 100 * (gpu - 1) + index + 1;
    return get(gpu, "slices") >> index & 1 ? status(gpu) : NOT_FOUND;
}

int nvmlGpmSampleAlloc(Gpu **sample) { *sample = malloc(sizeof **sample); return SUCCESS; }
int nvmlGpmSampleFree(Gpu *sample) { free(sample); return SUCCESS; }
int nvmlGpmMigSampleGet(Gpu gpu, unsigned id, Gpu *sample) { *sample = 100 * (gpu - 1) + id + 1; return get(gpu, "gpm") ? SUCCESS : NOT_SUPPORTED; }
int nvmlGpmMetricsGet(Metrics *wanted) {
    wanted->metric.result = wanted->metric.id == 1 ? SUCCESS : NOT_SUPPORTED, wanted->metric.value = get(*wanted->second, "busy");
    return wanted->version == 1 && wanted->count == 1 && *wanted->first == *wanted->second ? SUCCESS : NOT_SUPPORTED;
}

int nvmlEventSetCreate(void **set) { *set = set; return SUCCESS; }
int nvmlDeviceRegisterEvents(Gpu gpu, uint64_t types, void *set) { return status(gpu); }

int nvmlEventSetWait_v2(void *set, Event *event, unsigned milliseconds) {
    static long delivered;
    if (get(1, "xid") == delivered) return TIMEOUT;
    *event = (Event){1, 8, delivered = get(1, "xid")};
    return SUCCESS;
}
