// What the parts of the emulator share. A work-item is a fiber; waves and workgroups take turns on one thread.
#pragma once
#include <cstdint>
#include <string>
#include <vector>

namespace emu {

constexpr int kWave = 64;

struct Kernel {
    const char* name;
    void (*run)(void** arguments);
};

struct Launch {
    const Kernel* kernel;
    void** arguments;
    uint32_t grid[3], block[3];
    const std::vector<int64_t>& sample;  // the workgroups to run along x, each for every y and z; empty for all
};

// Runs a grid, and returns what went wrong, if anything did. It is absent from a library that only records launches.
[[gnu::weak]] std::string run_grid(const Launch& launch);

// Whether the device's fp8 is FNUZ, as on gfx942, and not OCP.
bool fp8_is_fnuz();

// An instruction that works across a wave. `calls[lane]` is null for a lane that is masked off.
using WaveInstruction = void (*)(void* const calls[kWave]);

// Parks the running work-item until the rest of its wave has come as far, and the instruction has been carried out.
void join_wave(int site, WaveInstruction instruction, void* call);
void join_barrier(int site);

// Abandons the launch.
[[noreturn]] void fault(const char* reason);

const uint32_t* work_item_id();
const uint32_t* workgroup_id();

}  // namespace emu
