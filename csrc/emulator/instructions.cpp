// The AMDGPU intrinsics, as engine/compiler/retarget.py calls them: the call's place in the program, where its result
// goes, the constants that its name carries, and then each operand by address.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "emulator.hpp"

using emu::kWave;

namespace {

// A buffer resource, in the layout of the CDNA ISA. Only raw buffers, whose stride is zero, are modelled.
struct Buffer {
    uint64_t base : 48, stride : 16;
    uint32_t bytes, flags;

    // How much of an access is in range. The hardware checks each dword, and leaves the scalar offset out of it.
    size_t reach(uint32_t offset, size_t size) const {
        if (stride) emu::fault("a structured buffer is not modelled");
        if (uint64_t{offset} + size <= bytes) return size;
        return offset < bytes ? (bytes - offset) / 4 * 4 : 0;
    }
    char* at(uint32_t offset, uint32_t scalar_offset) const {
        return reinterpret_cast<char*>(base + offset + scalar_offset);
    }
};

// E4M3. FNUZ has a bias of 8 and keeps its one NaN where -0 would be; OCP has a bias of 7, and NaN for all ones.
std::array<float, 256> fp8_values(bool fnuz) {
    std::array<float, 256> values;
    for (int code = 0; code < 128; ++code) {
        const int exponent = code / 8, significand = code % 8 + (exponent ? 8 : 0);
        values[code] = std::ldexp(float(significand), std::max(exponent, 1) - (fnuz ? 8 : 7) - 3);
        values[code + 128] = -values[code];
    }
    if (fnuz) values[0x80] = NAN;
    else values[0x7f] = values[0xff] = NAN;
    return values;
}

struct MatrixCall {
    void* d;
    const uint8_t *a, *b;
    const void* c;
};

// D = A * B + C for one Side x Side block. Lane l holds a run of K for row l % Side of A and for that column of B, and
// of D it holds that column, in runs of four rows. A float holds the sum of any 128 int8 products exactly.
template <int Side, int Depth, class Sum>
void multiply(void* const calls[kWave]) {
    constexpr int kRun = Depth * Side / kWave, kLaneGroups = kWave / Side;
    typedef float Column __attribute__((vector_size(Side * sizeof(float))));
    typedef Sum Four __attribute__((vector_size(4 * sizeof(Sum)), aligned(sizeof(Sum))));
    typedef float FourFloats __attribute__((vector_size(4 * sizeof(float))));
    static const std::array<float, 256> fp8[] = {fp8_values(false), fp8_values(true)};
    const float* const table = std::is_integral_v<Sum> ? nullptr : fp8[emu::fp8_is_fnuz()].data();
    const auto value = [table](uint8_t code) { return std::is_integral_v<Sum> ? float(int8_t(code)) : table[code]; };

    alignas(Column) float a[Depth][Side], b[Side][Depth], product[Side][Side];
    for (int lane = 0; lane < kWave; ++lane) {
        if (!calls[lane]) emu::fault("a matrix instruction was reached by only part of a wave");
        const auto& call = *static_cast<const MatrixCall*>(calls[lane]);
        const int line = lane % Side, first = lane / Side * kRun;
        for (int k = 0; k < kRun; ++k) a[first + k][line] = value(call.a[k]);
        for (int k = 0; k < kRun; ++k) b[line][first + k] = value(call.b[k]);
    }
    constexpr int kTogether = 64 / Side;  // enough independent sums to keep the CPU's multipliers busy
    for (int column = 0; column < Side; column += kTogether) {
        Column sums[kTogether] = {};
        for (int k = 0; k < Depth; ++k)
            for (int i = 0; i < kTogether; ++i) sums[i] += *reinterpret_cast<const Column*>(a[k]) * b[column + i][k];
        std::memcpy(product[column], sums, sizeof sums);
    }
    for (int lane = 0; lane < kWave; ++lane) {
        const auto& call = *static_cast<const MatrixCall*>(calls[lane]);
        const auto* column = reinterpret_cast<const FourFloats*>(product[lane % Side]);
        for (int run = 0; run < Side / 4 / kLaneGroups; ++run)
            static_cast<Four*>(call.d)[run] = static_cast<const Four*>(call.c)[run] +
                                              __builtin_convertvector(column[run * kLaneGroups + lane / Side], Four);
    }
}

template <class Sum>
void join_multiply(int site, int side, int depth, MatrixCall call) {
    // A wave's operands are always 8, 16 or 32 bytes a lane.
    static constexpr emu::WaveInstruction kForms[2][3] = {
        {multiply<16, 32, Sum>, multiply<16, 64, Sum>, multiply<16, 128, Sum>},
        {multiply<32, 16, Sum>, multiply<32, 32, Sum>, multiply<32, 64, Sum>}};
    emu::join_wave(site, kForms[side / 32][side * depth / 1024], &call);
}

struct BroadcastCall {
    void* result;
    const void* value;
    int size;
};

void broadcast_first(void* const calls[kWave]) {
    const BroadcastCall* first = nullptr;
    for (int lane = 0; lane < kWave; ++lane)
        if (const auto* call = static_cast<const BroadcastCall*>(calls[lane])) {
            if (!first) first = call;
            std::memcpy(call->result, first->value, call->size);
        }
}

}  // namespace

extern "C" {

void emu_work_item_id(int, uint32_t& id, int axis) { id = emu::work_item_id()[axis]; }
void emu_workgroup_id(int, uint32_t& id, int axis) { id = emu::workgroup_id()[axis]; }
void emu_barrier(int site, void*) { emu::join_barrier(site); }

void emu_read_first_lane(int site, void* result, int size, const void* value) {
    BroadcastCall call{result, value, size};
    emu::join_wave(site, broadcast_first, &call);
}

void emu_make_buffer(
    int, Buffer& buffer, const uint64_t& base, const uint16_t& stride, const uint32_t& bytes, const uint32_t& flags) {
    buffer = {base, stride, bytes, flags};
}

void emu_buffer_load(
    int, char* value, int size, const Buffer& buffer, const uint32_t& offset, const uint32_t& scalar_offset) {
    const size_t reach = buffer.reach(offset, size);
    std::memcpy(value, buffer.at(offset, scalar_offset), reach);
    if (reach < size_t(size)) std::memset(value + reach, 0, size - reach);
}

void emu_buffer_store(int, void*, int size, const char* value, const Buffer& buffer, const uint32_t& offset,
                      const uint32_t& scalar_offset) {
    std::memcpy(buffer.at(offset, scalar_offset), value, buffer.reach(offset, size));
}

void emu_mfma(int site, void* d, int side, int depth, int integer, const uint8_t* a, const uint8_t* b, const void* c,
              const int& cbsz, const int& abid, const int& blgp) {
    if (cbsz || abid || blgp) emu::fault("an MFMA that broadcasts or permutes its operands is not modelled");
    (integer ? join_multiply<int32_t> : join_multiply<float>)(site, side, depth, {d, a, b, c});
}

// Format 0 is E4M3. LLVM selects the instruction without scales when both scale operands are the constant 0.
void emu_mfma_scale(int site, void* d, int side, int depth, const uint8_t* a, const uint8_t* b, const void* c,
                    const int& format_a, const int& format_b, const int&, const int& scale_a, const int&,
                    const int& scale_b) {
    if (format_a || format_b || scale_a || scale_b) emu::fault("mfma.scale is modelled for unscaled fp8 only");
    join_multiply<float>(site, side, depth, {d, a, b, c});
}

// x86 code calls this to round a float to bfloat16, to nearest even. libgcc has it only from GCC 13.
__bf16 __truncsfbf2(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = std::isnan(value) ? bits | 0x400000 : bits + 0x7fff + (bits >> 16) % 2;
    return std::bit_cast<__bf16>(uint16_t(rounded >> 16));
}

}  // extern "C"
