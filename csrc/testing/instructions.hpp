// One wave that carries out one instruction. Each lane has three operands and a result, of up to 128 bytes each.
// A case is chosen by the number of its line.
#pragma once
#include <hip/hip_runtime.h>

namespace instructions {

template <class T, int Count>
using Vector = T __attribute__((ext_vector_type(Count)));
using Lds = __attribute__((address_space(3))) int*;

// It reads as whatever type an instruction wants. The flag tells apart two kinds of vector that are mangled alike.
struct alignas(128) Register {
    int words[32];

    template <class T, bool = requires(T vector) { vector.x; }>
    __device__ operator T() const { return *reinterpret_cast<const T*>(words); }
    template <class T, bool = requires(T vector) { vector.x; }>
    __device__ void operator=(T value) { *reinterpret_cast<T*>(words) = value; }
};

#define AMD(name) __builtin_amdgcn_##name
#define CASE(name, ...) case __LINE__: d = __VA_ARGS__; break;
#define CALL(name, ...) CASE(name, AMD(name)(__VA_ARGS__))
#define MFMA(name) CALL(mfma_##name, a, b, c, 0, 0, 0)
#define SCALED(name, form, ...) CASE(name, AMD(mfma_scale_f32_##form##_f8f6f4)(a, b, c, __VA_ARGS__))

__device__ Vector<__bf16, 2> add_bf16(Vector<__bf16, 2>, Vector<int, 4>, int, int, int)
    __asm("llvm.amdgcn.raw.buffer.atomic.fadd.v2bf16");
__device__ Vector<_Float16, 2> add_f16(Vector<_Float16, 2>, Vector<int, 4>, int, int, int)
    __asm("llvm.amdgcn.raw.buffer.atomic.fadd.v2f16");
__device__ float add_f32(float, Vector<int, 4>, int, int, int) __asm("llvm.amdgcn.raw.buffer.atomic.fadd.f32");
__device__ void load_to_lds(Vector<int, 4>, Lds, int, int, int, int, int) __asm("llvm.amdgcn.raw.buffer.load.lds");

// Only the registers of the first 48 lanes are in range.
inline __device__ Vector<int, 4> buffer(const Register* registers) {
    const auto address = reinterpret_cast<uint64_t>(registers);
    return {int(address), int(address >> 32), 48 * sizeof(Register), 0x20000};
}

// Four words from the first lane's register. The operands are the buffer's size and flags, and then the two offsets.
inline __device__ Vector<unsigned, 4> load_four(const Register* registers, Vector<int, 4> operands) {
    const auto resource = AMD(make_buffer_rsrc)(const_cast<Register*>(registers), 0, operands.x, operands.y);
    return AMD(raw_buffer_load_b128)(resource, operands.z, operands.w, 0);
}

// Each lane loads to LDS from its own register, and returns what the lane at the other end of the wave loaded.
template <int Bytes, bool ByAssembly>
__device__ Vector<int, 4> through_lds(const Register* registers, int lane) {
    extern __shared__ int dynamic[];
    const int address = AMD(readfirstlane)(int(reinterpret_cast<uintptr_t>(dynamic + 4))), offset = lane * 128;
    if constexpr (ByAssembly) {
        int unused;
        asm volatile("s_mov_b32 m0, %0" : : "s"(address - 8) : "memory");
        asm volatile("s_add_u32 m0, %0, m0" : : "n"(8) : "memory");
        asm volatile("buffer_load_dword %1, %2, 0 offen offset:%3 lds"
                     : "=r"(unused) : "v"(offset), "s"(buffer(registers)), "n"(0) : "memory");
    } else {
        load_to_lds(buffer(registers), reinterpret_cast<Lds>(address), Bytes, offset, 0, 0, 0);
    }
    asm volatile("s_waitcnt vmcnt(0)\n s_barrier" ::: "memory");
    Vector<int, 4> loaded = {};
    for (int i = 0; i < Bytes / 4; ++i) loaded[i] = dynamic[4 + (63 - lane) * (Bytes > 4 ? 4 : 1) + i];
    return loaded;
}

// Each lane puts its register's first 64 bits in LDS, and reads the place of the lane at the other end of the wave.
inline __device__ auto mirrored(const Register& value, int lane) {
    extern __shared__ int dynamic[];
    dynamic[2 * lane] = value.words[0], dynamic[2 * lane + 1] = value.words[1];
    __syncthreads();
    return dynamic + 2 * (63 - lane);
}

template <class T, int Count>
using InLds = __attribute__((address_space(3))) Vector<T, Count>*;

inline __device__ int through_lds_by_address(const Register& value, int lane) {
    extern __shared__ int dynamic[];
#ifdef __GFX9__
    AMD(global_load_lds)((__attribute__((address_space(1))) void*)value.words, (Lds)dynamic, 4, 4, 0);
#endif
    __syncthreads();
    return dynamic[1 + 63 - lane];
}

template <class>
__global__ void run(Register* results, const Register* as, const Register* bs, const Register* cs, int line) {
    const int lane = threadIdx.x, place = lane * sizeof(Register);
    const Register &a = as[lane], &b = bs[lane], &c = cs[lane];
    const int scale_a = a.words[8], scale_b = b.words[8];
    Register& d = results[lane];
    switch (line) {
        CASE(where, Vector<unsigned, 4>{gridDim.y, blockDim.x, AMD(mbcnt_hi)(~0u, AMD(mbcnt_lo)(~0u, 0))})
        CASE(load_four, load_four(as, b))
#ifdef __GFX9__
        MFMA(f32_16x16x4f32)
        MFMA(f32_32x32x2f32)
        MFMA(f32_16x16x16f16)
        MFMA(f32_32x32x8f16)
        MFMA(f32_16x16x16bf16_1k)
        MFMA(f32_32x32x8bf16_1k)
        MFMA(i32_16x16x32_i8)
        MFMA(i32_32x32x16_i8)
        MFMA(f32_16x16x32_fp8_fp8)
        MFMA(f32_16x16x32_fp8_bf8)
        MFMA(f32_32x32x16_bf8_fp8)
        MFMA(f32_32x32x16_bf8_bf8)
        MFMA(f32_4x4x4f16)
        MFMA(i32_16x16x4i8)
        MFMA(f32_32x32x4bf16_1k)
        CALL(mfma_f32_32x32x1f32, a, b, c, 1, 1, 0)
        CALL(mfma_f32_4x4x1f32, a, b, c, 1, 1, 0)
        CALL(cvt_pk_fp8_f32, a, b, c, true)
        CALL(cvt_pk_bf8_f32, a, b, c, true)
        CALL(cvt_pk_f32_fp8, a, true)
        CALL(cvt_pk_f32_bf8, a, true)
        CALL(cvt_f32_fp8, a, 3)
        CALL(cvt_pkrtz, a, b)
        CALL(fmed3f, a, b, c)
        CALL(fmed3h, a, b, c)
        CALL(rcpf, a)
        CALL(rsqf, a)
        CALL(sqrtf, a)
        CALL(exp2f, a)
        CALL(logf, a)
        CASE(expf, expf(float(a)))
        CASE(tanhf, tanhf(float(a)))
        CASE(erff, erff(float(a)))
        CALL(perm, a, b, c)
        CALL(ds_bpermute, b, a)
        CASE(swizzle_reversing_16, AMD(ds_swizzle)(a, 0x0f << 10 | 0x1f))
        CASE(swizzle_swapping_16, AMD(ds_swizzle)(a, 0x10 << 10 | 0x1f))
        CASE(swizzle_with_every_mask, AMD(ds_swizzle)(a, 0x06 << 10 | 0x03 << 5 | 0x19))
        CASE(swizzle_in_fours, AMD(ds_swizzle)(a, 0x8000 | 0b01'11'00'10))
        CASE(swizzle_from_inactive, lane % 3 ? AMD(ds_swizzle)(a, 0x01 << 10 | 0x1f) : -1)
        CASE(swizzle_rotating, AMD(ds_swizzle)(a, 0xc020))
        CALL(readlane, a, 37)
        CALL(ballot_w64, int(a) % 3 == 0)
        CASE(quad_perm, AMD(update_dpp)(int(b), int(a), 0x1b, 15, 15, false))
        CASE(row_shr, AMD(update_dpp)(int(b), int(a), 0x112, 7, 15, false))
        CASE(row_shl, AMD(update_dpp)(int(b), int(a), 0x103, 15, 15, true))
        CASE(row_ror, AMD(update_dpp)(int(b), int(a), 0x121, 15, 15, false))
        CASE(row_mirror, AMD(update_dpp)(int(b), int(a), 0x140, 15, 15, false))
        CASE(row_half_mirror, AMD(update_dpp)(int(b), int(a), 0x141, 15, 13, true))
        CASE(row_share, AMD(update_dpp)(int(b), int(a), 0x155, 15, 15, false))
        CASE(row_bcast, AMD(update_dpp)(int(b), int(a), 0x142, 15, 15, false))
        CASE(add_f16, (d = int(a), add_f16(b, buffer(results), place, 0, 0), int(d)))
        CASE(add_f32, (d = int(a), add_f32(b, buffer(results), place, 0, 0), int(d)))
        CASE(misaligned, *reinterpret_cast<const Vector<float, 4>*>(a.words + int(b)) * 2)
        CASE(scratch, ({ volatile Register copy; copy.words[int(b)] = a; +copy.words[int(c)]; }))
        CASE(lds_4, through_lds<4, false>(as, lane))
        CASE(lds_4_by_address, through_lds_by_address(a, lane))
        CASE(lds_4_by_assembly, through_lds<4, true>(as, lane))
#endif
#ifdef __gfx950__
        CASE(add_bf16, (d = int(a), add_bf16(b, buffer(results), place, 0, 0), int(d)))
        CASE(lds_12, through_lds<12, false>(as, lane))
        CASE(lds_16, through_lds<16, false>(as, lane))
        CALL(ds_read_tr4_b64_v2i32, (InLds<int, 2>)mirrored(a, lane))
        CALL(ds_read_tr8_b64_v2i32, (InLds<int, 2>)mirrored(a, lane))
        CALL(ds_read_tr16_b64_v4i16, (InLds<short, 4>)mirrored(a, lane))
        MFMA(f32_16x16x32_f16)
        MFMA(f32_32x32x16_bf16)
        MFMA(i32_16x16x64_i8)
        MFMA(i32_32x32x32_i8)
        SCALED(unscaled_fp8_bf8, 16x16x128, 0, 1, 0, 0, 0, 0)
        SCALED(scaled_fp4_fp4, 16x16x128, 4, 4, 1, scale_a, 2, scale_b)
        SCALED(scaled_fp8_fp4, 16x16x128, 0, 4, 1, scale_a, 2, scale_b)
        SCALED(scaled_fp4_bf8, 32x32x64, 4, 1, 1, scale_a, 2, scale_b)
        SCALED(scaled_fp6, 32x32x64, 2, 2, 1, scale_a, 2, scale_b)
        CALL(cvt_scalef32_pk_bf16_fp4, a, b, 2)
        CALL(cvt_scalef32_pk_f16_fp8, a, b, true)
        CALL(cvt_scalef32_pk_fp4_f32, c, a, b, 4.5f, 2)
        CALL(cvt_scalef32_pk_bf8_f16, c, a, 4.5f, true)
        CALL(permlane16_swap, a, b, false, false)
        CALL(permlane32_swap, a, b, false, false)
#endif
#ifdef __gfx1100__
        CALL(wmma_f32_16x16x16_f16_w32, a, b, c)
        CALL(wmma_i32_16x16x16_iu8_w32, false, a, true, b, c, false)
        CALL(permlanex16, b, a, 0x89abcdef, 0x01234567, false, false)
#endif
    }
}

struct Only;

template <class>
bool supports(const int64_t*) { return true; }

template <class Instance>
void launch(void* const* buffers, const int64_t* sizes, void*) {
    const auto at = [buffers](int index) { return static_cast<Register*>(buffers[index]); };
    run<Instance><<<dim3(1, sizes[2]), sizes[1], 2048>>>(at(0), at(1), at(2), at(3), sizes[0]);
}

}  // namespace instructions
