// The real header is the host's driver API. Kernels use only these of its types.
#pragma once

typedef unsigned int cuuint32_t;
typedef unsigned long cuuint64_t;
typedef unsigned long long CUdeviceptr, CUtexObject, CUsurfObject;
