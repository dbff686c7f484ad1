// A stand-in for the HIP runtime. CK's own host code runs against it, to say what is supported and what it launches.
// Device memory is host memory, and every call is synchronous.
#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <tuple>

#include "abi.h"
#include "emulator.hpp"

namespace {

struct Configuration {
    dim3 grid, block;
    size_t dynamic_lds;
    hipStream_t stream;
};

struct Device {
    std::string arch, registered, launched, fault;
    int cu_count = 0;
    std::vector<int64_t> sample;
    std::map<const void*, std::string> kernel_names;
    Configuration next{};
    void (*on_clear)(void* memory, size_t size) = nullptr;
};

// Kernels register themselves from static constructors, in no set order with ours.
Device& device() {
    static Device& only = *new Device;
    return only;
}

std::string execute(const std::string& name, const Configuration& shape, void** arguments) {
    const emu::Kernel* kernel = emu_kernels;
    while (kernel->name && name != kernel->name) ++kernel;
    if (!kernel->name) return "the host launched a kernel that was not compiled";
    const auto& [grid, block, lds, stream] = shape;
    return emu::run_grid(
        {kernel, arguments, {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, lds, device().sample});
}

}  // namespace

// Names the device and the workgroups to run, and forgets earlier launches.
CKW_EXPORT void ckw_emulator_reset(const char* arch, int cu_count, const int64_t* sample, int sample_size) {
    device().arch = arch;
    emu::stand_in_for(arch);
    device().cu_count = cu_count;
    device().sample.assign(sample, sample + sample_size);
    device().launched.clear();
    device().fault.clear();
}

// The mangled names of the kernels that the host code can launch, and of those launched since the reset, a line each.
CKW_EXPORT const char* ckw_emulator_registered() { return device().registered.c_str(); }
CKW_EXPORT const char* ckw_emulator_launched() { return device().launched.c_str(); }

CKW_EXPORT const char* ckw_emulator_fault() { return device().fault.c_str(); }

// Names a function to call after the host code has set some memory to zero, or null for none.
CKW_EXPORT void ckw_emulator_on_clear(void (*listener)(void* memory, size_t size)) { device().on_clear = listener; }

extern "C" {

// The linker points every HIP function that is not defined here at this one.
hipError_t emu_not_modelled() { return hipErrorNotSupported; }

void** __hipRegisterFatBinary(const void*) { return reinterpret_cast<void**>(&device()); }
void __hipUnregisterFatBinary(void**) {}
void __hipRegisterFunction(void**, const void* handle, char*, const char* name, ...) {
    device().kernel_names[handle] = name;
    (device().registered += name) += '\n';
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t dynamic_lds, hipStream_t stream) {
    device().next = {grid, block, dynamic_lds, stream};
    return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* dynamic_lds, hipStream_t* stream) {
    const Configuration& next = device().next;
    std::tie(*grid, *block, *dynamic_lds, *stream) = std::tie(next.grid, next.block, next.dynamic_lds, next.stream);
    return hipSuccess;
}

hipError_t hipLaunchKernel(
    const void* handle, dim3 grid, dim3 block, void** arguments, size_t dynamic_lds, hipStream_t stream) {
    const std::string& name = device().kernel_names.at(handle);
    device().launched += name + '\n';
    if (emu::run_grid && device().fault.empty())
        device().fault = execute(name, {grid, block, dynamic_lds, stream}, arguments);
    return hipSuccess;  // as on a GPU, a kernel's fault does not show in the call that launched it
}

hipError_t hipMemsetAsync(void* memory, int value, size_t size, hipStream_t) {
    if (!emu::run_grid) return hipSuccess;
    std::memset(memory, value, size);
    if (!value && device().on_clear) device().on_clear(memory, size);
    return hipSuccess;
}

hipError_t hipMemset(void* memory, int value, size_t size) { return hipMemsetAsync(memory, value, size, nullptr); }

hipError_t hipMemcpyAsync(void* to, const void* from, size_t size, hipMemcpyKind, hipStream_t) {
    if (emu::run_grid) std::memcpy(to, from, size);
    return hipSuccess;
}

hipError_t hipMemcpyWithStream(void* to, const void* from, size_t size, hipMemcpyKind kind, hipStream_t stream) {
    return hipMemcpyAsync(to, from, size, kind, stream);
}

hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
    return hipMemcpyAsync(to, from, size, kind, nullptr);
}

hipError_t hipDeviceSynchronize() { return hipSuccess; }
hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }

// Registers are not counted here. CK sizes persistent grids and automatic split-K by this, so a GPU's may be larger.
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* count, const void*, int, size_t) {
    *count = 1;
    return hipSuccess;
}

hipError_t hipGetDevice(int* index) {
    *index = 0;
    return hipSuccess;
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
    std::memset(properties, 0, sizeof *properties);
    std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s", device().arch.c_str());
    const std::string& arch = device().arch;  // gfx, the major version, and a digit each for the minor and the stepping
    properties->major = std::stoi(arch.substr(3, arch.size() - 5));
    properties->minor = arch[arch.size() - 2] - '0';
    properties->multiProcessorCount = device().cu_count;
    properties->warpSize = emu::wave_size;
    return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int) {
    switch (attribute) {
        case hipDeviceAttributeWarpSize: *value = emu::wave_size; return hipSuccess;
        case hipDeviceAttributeMultiprocessorCount: *value = device().cu_count; return hipSuccess;
        default: return hipErrorNotSupported;
    }
}

hipError_t hipGetLastError() { return hipSuccess; }
hipError_t hipPeekAtLastError() { return hipSuccess; }
const char* hipGetErrorString(hipError_t error) { return error ? "a HIP call that the emulator lacks" : "no error"; }
const char* hipGetErrorName(hipError_t error) { return hipGetErrorString(error); }

}  // extern "C"
