// What the parts of the emulator share. A work-item is a fiber; waves and workgroups take turns on one thread.
// engine/compiler/retarget.py calls each `emu_` function with the call's place in the program, where its result goes,
// the constants that the intrinsic's name carries, and then each operand by address. A flag comes as an int.
#pragma once
#include <cstdint>
#include <span>
#include <string>
#include <vector>

extern "C" char emu_dynamic_lds[];

namespace emu {

constexpr int kMostLanes = 64;

struct Kernel {
    const char* name;
    void (*run)(void** arguments);
};

struct Launch {
    const Kernel* kernel;
    void** arguments;
    uint32_t grid[3], block[3];
    size_t dynamic_lds;
    const std::vector<int64_t>& sample;  // the workgroups to run along x, each for every y and z; empty for all
};

// Runs a grid, and returns what went wrong, if anything did. It is absent from a library that only records launches.
[[gnu::weak]] std::string run_grid(const Launch& launch);

// Runs these workgroups of a grid, which are numbered with x fastest and z slowest.
std::string run_some(const Launch& launch, std::span<const int64_t> workgroups);

inline uintptr_t fault_address;  // of the latest launch; 0 unless it ended on touching memory

// Runs the first work-item of every workgroup alone, up to its first fault. `addresses` gets what each touched, or 0.
void scout_grid(const Launch& launch, uintptr_t* addresses);
inline bool scouting;  // meanwhile no other work-item is waited for, and a value from another lane is this lane's own

// Of the device that is stood in for. fp8 is FNUZ on gfx942, and OCP on the others.
inline bool fp8_is_fnuz;
inline int wave_size;

inline void stand_in_for(const std::string& arch) {
    fp8_is_fnuz = arch == "gfx942";
    wave_size = arch.starts_with("gfx9") ? 64 : 32;
}

// An instruction that works across a wave. `calls[lane]` is null for a lane that is masked off.
using WaveInstruction = void (*)(void* const calls[kMostLanes]);

// Parks the running work-item until the rest of its wave has come as far, and the instruction has been carried out.
void join_wave(int site, WaveInstruction instruction, void* call);
void join_barrier(int site);

// Abandons the launch.
[[noreturn]] void fault(const char* reason);

const uint32_t* work_item_id();
const uint32_t* workgroup_id();
int lane_id();
uint32_t& m0();

// What a kernel finds after its own arguments, from code object version 5. The rest, such as printf's buffer, is null.
struct ImplicitArguments {
    uint32_t grid[3];
    uint16_t block[3];
    char rest[238];
};
const ImplicitArguments& implicit_arguments();

}  // namespace emu

// Ends with a null name. engine/compiler/retarget.py writes it.
extern "C" [[gnu::weak]] const emu::Kernel emu_kernels[];
