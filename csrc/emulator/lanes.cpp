// Instructions that tell a work-item where it is, or move values between the lanes of a wave.
#include <bit>
#include <cstring>

#include "emulator.hpp"

namespace emu {
namespace {

constexpr int kFirstActive = -1, kNowhere = -2;

struct MoveCall {
    void* result;  // left as it is if `source` is nowhere or masked off
    const void* value;
    int size, source;
};

void move_values(void* const calls[kMostLanes]) {
    const void* first = nullptr;
    for (int lane = 0; lane < kMostLanes; ++lane)
        if (const auto* call = static_cast<const MoveCall*>(calls[lane])) {
            if (!first) first = call;
            const int from = call->source;
            const void* source = from == kFirstActive ? first : from == kNowhere ? nullptr : calls[from];
            if (source) std::memcpy(call->result, static_cast<const MoveCall*>(source)->value, call->size);
        }
}

void fetch(int site, MoveCall call) {
    if (scouting) std::memcpy(call.result, call.value, call.size);
    join_wave(site, move_values, &call);
}

struct BallotCall {
    bool vote;
    uint64_t votes;
};

void count_votes(void* const calls[kMostLanes]) {
    uint64_t votes = 0;
    for (int lane = 0; lane < kMostLanes; ++lane)
        if (calls[lane]) votes |= uint64_t{static_cast<BallotCall*>(calls[lane])->vote} << lane;
    for (int lane = 0; lane < kMostLanes; ++lane)
        if (calls[lane]) static_cast<BallotCall*>(calls[lane])->votes = votes;
}

// The lane that a DPP control reads. A row is 16 lanes.
int dpp_source(int control, int lane) {
    const int row = lane & ~15, place = lane % 16, count = control % 16;
    if (control < 0x100) return (lane & ~3) + (control >> lane % 4 * 2) % 4;
    switch (control & ~15) {
        case 0x100: return place + count < 16 ? lane + count : kNowhere;  // row_shl
        case 0x110: return place >= count ? lane - count : kNowhere;      // row_shr
        case 0x120: return row + (place - count + 16) % 16;               // row_ror
        case 0x150: return row + count;                                   // row_share, or row_newbcast
        case 0x160: return lane ^ count;                                  // row_xmask
    }
    if (control == 0x140) return lane ^ 15;  // row_mirror
    if (control == 0x141) return lane ^ 7;   // row_half_mirror
    fault("a DPP control that crosses rows is not modelled");
}

}  // namespace

extern "C" {

void emu_work_item_id(int, uint32_t& id, int axis) { id = work_item_id()[axis]; }
void emu_workgroup_id(int, uint32_t& id, int axis) { id = workgroup_id()[axis]; }

void emu_wave_id(int, uint32_t& id) {
    const uint32_t* at = work_item_id();
    const uint16_t* block = implicit_arguments().block;
    id = ((at[2] * block[1] + at[1]) * block[0] + at[0]) / wave_size;
}

void emu_implicit_arguments(int, const void*& pointer) { pointer = &implicit_arguments(); }
void emu_barrier(int site, void*) { join_barrier(site); }
void emu_wave_barrier(int site, void*) { join_wave(site, [](void* const*) {}, nullptr); }

void emu_count_lanes_below(int, uint32_t& count, int first_lane, const uint32_t& mask, const uint32_t& base) {
    count = base + std::popcount(uint64_t{mask} << first_lane & ((uint64_t{1} << lane_id()) - 1));
}

void emu_ballot(int site, void* result, int size, const int& vote) {
    BallotCall call{vote != 0, vote != 0};
    join_wave(site, count_votes, &call);
    std::memcpy(result, &call.votes, size);
}

void emu_read_first_lane(int site, void* result, int size, const void* value) {
    fetch(site, {result, value, size, kFirstActive});
}

// The hardware would read what a masked-off lane's register holds. That is not known here, so it reads as NaN.
void emu_read_lane(int site, void* result, int size, const void* value, const uint32_t& lane) {
    std::memset(result, 0xff, size);
    fetch(site, {result, value, size, int(lane % wave_size)});
}

void emu_backward_permute(int site, uint32_t& result, const uint32_t& address, const uint32_t& value) {
    result = 0;
    fetch(site, {&result, &value, 4, int(address / 4 % wave_size)});
}

// With bit 15, each of four lanes picks one of them. Without, three masks make a lane's source from its place among 32.
void emu_swizzle(int site, uint32_t& result, const uint32_t& value, const int& pattern) {
    if (pattern >= 0xc000) fault("a swizzle that rotates, or serves an FFT, is not modelled");
    const int lane = lane_id(), masked = ((lane & pattern) | pattern >> 5) ^ pattern >> 10;
    result = 0;
    fetch(site, {&result, &value, 4, pattern >> 15 ? dpp_source(pattern & 0xff, lane) : (lane & 32) | (masked & 31)});
}

void emu_dpp(int site, void* result, int size, const void* old, const void* value, const int& control,
             const int& row_mask, const int& bank_mask, const int& zero_if_invalid) {
    const int lane = lane_id();
    const bool writes = row_mask >> lane / 16 & bank_mask >> lane / 4 % 4 & 1;
    if (writes && zero_if_invalid) std::memset(result, 0, size);
    else std::memcpy(result, old, size);
    fetch(site, {result, value, size, writes ? dpp_source(control, lane) : kNowhere});
}

// Each lane picks one of its own row, or of the other row of its pair, by a nibble of the selectors.
void emu_permute_row(int site, uint32_t& result, int other_row, const uint32_t& old, const uint32_t& value,
                     const uint32_t& low, const uint32_t& high, const int& fetch_inactive, const int& zero_if_invalid) {
    const int lane = lane_id(), pick = (lane % 16 < 8 ? low : high) >> lane % 8 * 4 & 15;
    result = fetch_inactive ? ~0u : zero_if_invalid ? 0 : old;
    fetch(site, {&result, &value, 4, ((lane & ~15) ^ other_row * 16) + pick});
}

// The odd runs of `span` lanes of the first value change places with the even runs of the second.
void emu_swap_lanes(int site, uint32_t* result, int span, const uint32_t& first, const uint32_t& second) {
    const int lane = lane_id(), odd = lane / span % 2;
    result[0] = first, result[1] = second;
    fetch(site, {&result[!odd], odd ? &first : &second, 4, lane ^ span});
}

}  // extern "C"
}  // namespace emu
