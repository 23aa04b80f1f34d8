/* The words in which OpenCL C and CUDA differ, so that both compile these kernels.
 *
 * Only `fma` may fuse, so CUDA needs --fmad=false. Divisions and roots are all in double precision,
 * where both round correctly. */
#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define KERNEL __kernel void
#define INLINE static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local __attribute__((aligned(16)))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)
#define GROUP ((int)get_group_id(0))
#define ITEM_IN_GROUP ((int)get_local_id(0))
#define ITEM ((int)get_global_id(0))
typedef long int64;
#else
#define KERNEL extern "C" __global__ void
#define INLINE static __device__ __forceinline__
#define GLOBAL
#define LOCAL __shared__ __align__(16)
#define BARRIER __syncthreads()
#define GROUP ((int)blockIdx.x)
#define ITEM_IN_GROUP ((int)threadIdx.x)
#define ITEM (GROUP * (int)blockDim.x + ITEM_IN_GROUP)
typedef long long int64;
#ifndef INFINITY
#define INFINITY __int_as_float(0x7f800000)
#endif
#endif

#define UNROLL _Pragma("unroll")

#define READ(type) GLOBAL const type *

/* For a kernel's own arguments, of which no two are the same buffer. */
#define IN(type) GLOBAL const type *__restrict
#define OUT(type) GLOBAL type *__restrict

/* Most kernels take `count` first, and have a work-item for each of so many things. */
#define FOR_EACH(item)     \
    const int item = ITEM; \
    if (item >= count) return
