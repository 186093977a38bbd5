/* A stand-in for the NVIDIA driver, so that the real cuda-bindings can be called with no GPU. It runs no kernel:
   it logs the launch of one that takes (float*, int), and acts out the kernels named "hold" and "faulty". */
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static CUresult sticky;
static int has_context, flushed, shared_limit, queries;
static float clock_ms, table[4];

static int setting(const char *name, int fallback) { return getenv(name) ? atoi(getenv(name)) : fallback; }

CUresult cuDriverGetVersion(int *version) { *version = setting("FAKE_VERSION", 13000); return 0; }
CUresult cuInit(unsigned flags) { return setting("FAKE_INIT", 0); }
CUresult cuGetErrorString(CUresult error, const char **text) { *text = "it went wrong"; return 0; }
CUresult cuDeviceGetCount(int *count) { *count = 2; return 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { *device = ordinal; return 0; }
CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    strcpy(name, device ? "Tesla T4" : "NVIDIA GeForce RTX 4090");
    return 0;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? setting("FAKE_MAJOR", 8) : 2;
    return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { *context = (CUcontext)1; return 0; }
CUresult cuCtxSetCurrent(CUcontext context) { has_context = context == (CUcontext)1; return 0; }
CUresult cuMemGetInfo(size_t *free, size_t *total) {
    *free = 1 << 20;
    *total = 1 << 30;
    return has_context ? sticky : CUDA_ERROR_INVALID_CONTEXT;
}
CUresult cuMemAlloc(CUdeviceptr *address, size_t size) { *address = (CUdeviceptr)malloc(size); return 0; }
CUresult cuMemFree(CUdeviceptr address) { free((void *)address); return 0; }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { memcpy((void *)to, from, size); return 0; }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { memcpy(to, (void *)from, size); return 0; }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return cuMemcpyHtoD(to, (void *)from, size);
}
CUresult cuModuleLoadData(CUmodule *module, const void *image) { *module = (CUmodule)strdup(image); return 0; }
CUresult cuModuleUnload(CUmodule module) { free(module); return 0; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = (CUfunction)strdup(name);
    return strstr((char *)module, name) ? 0 : CUDA_ERROR_NOT_FOUND;
}
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name) {
    *address = (CUdeviceptr)table;
    *size = sizeof table;
    return strcmp(name, "table") ? CUDA_ERROR_NOT_FOUND : 0;
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) shared_limit = value;
    return 0;
}
CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **arguments, void **extra) {
    const char *name = (char *)function;
    if (shared > 48 * 1024 && shared > shared_limit) return CUDA_ERROR_INVALID_VALUE;
    if (!strcmp(name, "flush")) flushed = 1;
    if (!strcmp(name, "faulty")) sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
    if (!strcmp(name, "hold")) clock_ms += *(long long *)arguments[0] / 1e6f;
    if (!strcmp(name, "scale")) {
        FILE *log = fopen(getenv("FAKE_LOG"), "a");
        float *x = *(float **)arguments[0];
        fprintf(log, "%u,%u,%u %u,%u,%u x=%g n=%d table=%g\n", gx, gy, gz, bx, by, bz, x[0]++, *(int *)arguments[1], table[3]);
        fclose(log);
        clock_ms += flushed ? 0.5f : 0.25f;
        flushed = 0;
    }
    return 0;
}
CUresult cuEventCreate(CUevent *event, unsigned flags) { *event = malloc(sizeof(float)); return 0; }
CUresult cuEventRecord(CUevent event, CUstream stream) { *(float *)event = clock_ms; return 0; }
CUresult cuEventQuery(CUevent event) { return ++queries % 3 ? CUDA_ERROR_NOT_READY : sticky; }
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent stop) { *ms = *(float *)stop - *(float *)start; return 0; }

CUresult cuGetProcAddress(const char *name, void **found, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
#define OFFER(function) if (!strcmp(name, #function)) *found = function;
    *found = NULL;
    OFFER(cuDriverGetVersion) OFFER(cuInit) OFFER(cuGetErrorString) OFFER(cuDeviceGet) OFFER(cuDeviceGetName)
    OFFER(cuDeviceGetAttribute) OFFER(cuDevicePrimaryCtxRetain) OFFER(cuCtxSetCurrent) OFFER(cuMemGetInfo)
    OFFER(cuMemAlloc) OFFER(cuMemFree) OFFER(cuMemcpyHtoD) OFFER(cuMemcpyDtoDAsync) OFFER(cuModuleLoadData)
    OFFER(cuModuleUnload) OFFER(cuModuleGetFunction) OFFER(cuModuleGetGlobal) OFFER(cuFuncSetAttribute)
    OFFER(cuLaunchKernel) OFFER(cuEventCreate) OFFER(cuEventRecord) OFFER(cuEventQuery) OFFER(cuEventElapsedTime)
    OFFER(cuDeviceGetCount) OFFER(cuMemcpyDtoH)
    return 0;
}
