// Small kernels for the emulator's tests, most of them faulty on purpose. Each copies 128 words in reverse order.
#pragma once
#include <hip/hip_runtime.h>

namespace toy {

enum Toy { kSound, kWritesPastEnd, kWritesBeforeStart, kReadsPastEnd, kWritesInput, kSkipsBarrier, kEndsBeforeBarrier,
           kHalfWaveMfma, kTraps, kUnknownIntrinsic, kUnknownAssembly, kUsesBuffer, kOneWaveEndsEarly };

template <Toy Kind>
__global__ void copy(int* out, int* in) {
    __shared__ int staged[128];
    const int id = threadIdx.x;
    staged[id] = in[id + (Kind == kReadsPastEnd)];
    if (Kind == kEndsBeforeBarrier && id >= 100) return;
    if (Kind == kOneWaveEndsEarly && id >= 64) return;
    if (Kind != kSkipsBarrier) __builtin_amdgcn_s_barrier();
    asm volatile("" ::: "memory");
    int value = staged[127 - id];
    if constexpr (Kind == kHalfWaveMfma) {
        typedef int Four __attribute__((ext_vector_type(4)));
        if (id % 2) value += __builtin_amdgcn_mfma_i32_16x16x32_i8(value, value, Four{}, 0, 0, 0)[0];
    }
    if constexpr (Kind == kUnknownIntrinsic) value = __builtin_amdgcn_ds_permute(value, 0x1f);
    if constexpr (Kind == kUnknownAssembly) asm volatile("v_not_b32 %0, %0" : "+v"(value));
    if constexpr (Kind == kUsesBuffer) {
        const auto buffer = __builtin_amdgcn_make_buffer_rsrc(in, 0, 512, 0x20000);
        value = __builtin_amdgcn_raw_buffer_load_b32(buffer, id * 4, 0, 0);
    }
    if (Kind == kTraps && value == 5) __builtin_trap();
    if (Kind == kWritesInput) in[id] = 0;
    out[id + (Kind == kWritesPastEnd) - (Kind == kWritesBeforeStart)] = value;
}

template <Toy Kind>
struct Is {
    static constexpr Toy kind = Kind;
};

template <class>
bool supports(const int64_t*) { return true; }

template <class Instance>
void launch(void* const* buffers, const int64_t*, void*) {
    copy<Instance::kind><<<1, 128>>>(static_cast<int*>(buffers[0]), static_cast<int*>(buffers[1]));
}

}  // namespace toy
