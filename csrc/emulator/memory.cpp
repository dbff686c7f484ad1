// Buffer instructions, loads that go straight to LDS, and reads of LDS that transpose.
#include <cmath>
#include <cstring>

#include "emulator.hpp"
#include "formats.hpp"

namespace emu {
namespace {

// A buffer resource, as CDNA and RDNA lay it out. Only raw buffers are modelled.
struct Buffer {
    uint64_t base : 48, stride : 16;
    uint32_t bytes, flags;

    // It has a format, without which it is unbound, and adds no lane number. RDNA also chooses its range check.
    bool is_raw() const {
        const bool is_cdna = wave_size == 64, has_format = is_cdna ? flags >> 15 & 15 : flags >> 12 & 63;
        return !stride && has_format && !(flags >> 23 & 1) && (is_cdna || (flags >> 28 & 3) == 3);
    }
    // How much of an access is in range; each dword is checked. The scalar offset counts, as RDNA 3's guide says and
    // as AMD found on gfx950, although CDNA's guides and LLVM's comments leave it out.
    size_t reach(uint32_t offset, uint32_t scalar_offset, size_t size) const {
        if (!is_raw()) fault("a buffer that is structured, unbound or unchecked is not modelled");
        const uint64_t start = uint64_t{offset} + scalar_offset;
        if (start + size <= bytes) return size;
        return start < bytes ? (bytes - start) / 4 * 4 : 0;
    }
    char* at(uint32_t offset, uint32_t scalar_offset) const {
        return reinterpret_cast<char*>(base + offset + scalar_offset);
    }
    void load(char* value, size_t size, uint32_t offset, uint32_t scalar_offset) const {
        const size_t reached = reach(offset, scalar_offset, size);
        std::memcpy(value, at(offset, scalar_offset), reached);
        if (reached < size) std::memset(value + reached, 0, size - reached);
    }
};

struct LdsCall {
    char* lds;
    int size;
    char value[16];
};

// The wave has one LDS address, its first lane's. Each lane writes at its own place after that: a dword, or four.
void write_lds(void* const calls[kMostLanes]) {
    char* start = nullptr;
    for (int lane = 0; lane < kMostLanes; ++lane)
        if (const auto* call = static_cast<const LdsCall*>(calls[lane])) {
            if (!start) start = call->lds;
            std::memcpy(start + lane * (call->size > 4 ? 16 : 4), call->value, call->size);
        }
}

struct TransposeCall {
    uint64_t* result;
    uint64_t loaded;
    int bits;
};

// What each 16 lanes have loaded, end to end, is rows of 16 elements. Each of those lanes gets one column.
void transpose(void* const calls[kMostLanes]) {
    const auto call = [calls](int lane) -> const TransposeCall& {
        if (!calls[lane]) fault("a transposing read was reached by only part of a wave");
        return *static_cast<const TransposeCall*>(calls[lane]);
    };
    const int bits = call(0).bits, count = 64 / bits;
    for (int lane = 0; lane < kMostLanes; ++lane) {
        uint64_t column = 0;
        for (int row = 0; row < count; ++row) {
            const int place = row * 16 + lane % 16;
            const uint64_t word = call(lane / 16 * 16 + place / count).loaded;
            column |= (word >> place % count * bits & ((1u << bits) - 1)) << row * bits;
        }
        *call(lane).result = column;
    }
}

}  // namespace

extern "C" {

void emu_make_buffer(
    int, Buffer& buffer, const uint64_t& base, const uint16_t& stride, const uint32_t& bytes, const uint32_t& flags) {
    buffer = {base, stride, bytes, flags};
}

void emu_buffer_load(
    int, char* value, int size, const Buffer& buffer, const uint32_t& offset, const uint32_t& scalar_offset) {
    buffer.load(value, size, offset, scalar_offset);
}

void emu_buffer_store(int, void*, int size, const char* value, const Buffer& buffer, const uint32_t& offset,
                      const uint32_t& scalar_offset) {
    std::memcpy(buffer.at(offset, scalar_offset), value, buffer.reach(offset, scalar_offset, size));
}

void emu_buffer_atomic(int, char* old, int is_max, Format format, int count, int size, const void* value,
                       const Buffer& buffer, const uint32_t& offset, const uint32_t& scalar_offset) {
    buffer.load(old, size, offset, scalar_offset);
    if (buffer.reach(offset, scalar_offset, size) < size_t(size)) return;
    for (int i = 0; i < count; ++i) {
        const double there = read(format, old, i), given = read(format, value, i);
        write(format, buffer.at(offset, scalar_offset), i, is_max ? std::fmax(there, given) : there + given);
    }
}

// The instruction's own offset applies to both addresses.
void emu_buffer_load_lds(int site, void*, const Buffer& buffer, char* const& lds, const int& size,
                         const uint32_t& offset, const uint32_t& scalar_offset, const uint32_t& both_offset) {
    if (size < 4) fault("a load of less than a dword straight to LDS is not modelled");
    LdsCall call{lds + both_offset, size};
    buffer.load(call.value, size, offset + both_offset, scalar_offset);
    join_wave(site, write_lds, &call);
}

// The same from a plain address, which is each lane's own.
void emu_global_load_lds(
    int site, void*, const char* const& from, char* const& lds, const int& size, const int& both_offset) {
    if (size < 4) fault("a load of less than a dword straight to LDS is not modelled");
    LdsCall call{lds + both_offset, size};
    std::memcpy(call.value, from + both_offset, size);
    join_wave(site, write_lds, &call);
}

void emu_read_transposed(int site, uint64_t& result, int bits, const char* const& lds) {
    TransposeCall call{&result, 0, bits};
    std::memcpy(&call.loaded, lds, sizeof call.loaded);
    join_wave(site, transpose, &call);
}

// An LDS address as an integer is the low half of the host's. All LDS is in this library, near its dynamic part.
void emu_lds_pointer(int, char*& pointer, const uint32_t& address) {
    pointer = emu_dynamic_lds + int32_t(address - uint32_t(reinterpret_cast<uintptr_t>(emu_dynamic_lds)));
}

void emu_set_m0(int, void*, const uint32_t& value) { m0() = value; }
void emu_add_to_m0(int, void*, const uint32_t& value) { m0() += value; }

void emu_buffer_load_at_m0(
    int site, void*, int size, const uint32_t& offset, const Buffer& buffer, const uint32_t& both_offset) {
    char* lds;
    emu_lds_pointer(site, lds, m0());
    emu_buffer_load_lds(site, nullptr, buffer, lds, size, offset, 0, both_offset);
}

}  // extern "C"
}  // namespace emu
