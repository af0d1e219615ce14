// What the kernels that work on tiles in shared memory have in common.

#ifdef __CUDA_ARCH__
inline char* shared_start() {
    extern __shared__ char memory[];
    return memory;
}

// `threadIdx.x`, read so that the compiler keeps nothing that follows from it in registers across a loop.
inline u32 thread_anew() {
    u32 thread;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    return thread;
}
#endif

#ifdef WGMMA
#define IF_WGMMA(with, without) with
#else
#define IF_WGMMA(with, without) without
#endif

inline u32 shared_address(const void* pointer) { return (u32)__cvta_generic_to_shared(pointer); }

// The launch asks for 1024 bytes more than the kernel uses.
inline char* shared_memory() { return shared_start() + (-shared_address(shared_start()) & 1023); }

inline u32 lane() { return threadIdx.x & 31; }

// A *group* is four warps, and has 64 rows, 16 to a warp.
inline u32 group() { return __shfl_sync(~0u, threadIdx.x >> 7, 0); }
inline u32 warp_row() { return (threadIdx.x >> 5 & 3) * 16; }
