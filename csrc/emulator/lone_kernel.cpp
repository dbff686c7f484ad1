// Launches a kernel that comes with no host code, such as Triton's. It is the only one in its library.
#include "abi.h"
#include "emulator.hpp"

namespace {

// `shape` is the grid's three sizes, the work-items of a workgroup, and its bytes of dynamic LDS.
emu::Launch launch_of(const char* arch, const uint32_t* shape, void** arguments) {
    static const std::vector<int64_t> no_sample;
    emu::stand_in_for(arch);
    return {emu_kernels, arguments, {shape[0], shape[1], shape[2]}, {shape[3], 1, 1}, shape[4], no_sample};
}

}  // namespace

// Returns what went wrong, or an empty string.
CKW_EXPORT const char* ckw_emulator_run(
    const char* arch, const uint32_t* shape, void** arguments, const int64_t* workgroups, size_t count) {
    static std::string fault;
    fault = emu::run_some(launch_of(arch, shape, arguments), {workgroups, count});
    return fault.c_str();
}

CKW_EXPORT uintptr_t ckw_emulator_fault_address() { return emu::fault_address; }

CKW_EXPORT void ckw_emulator_scout(const char* arch, const uint32_t* shape, void** arguments, uintptr_t* addresses) {
    emu::scout_grid(launch_of(arch, shape, arguments), addresses);
}
