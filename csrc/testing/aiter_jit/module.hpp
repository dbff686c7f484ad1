// What the host code of AITER's modules is compiled on top of: the parts of torch that it uses, and AITER's headers.
#pragma once
#include <hip/hip_runtime.h>

// A CPU build of torch lacks the headers that its own would include for HIP.
#pragma push_macro("__HIPCC__")
#pragma push_macro("__HIP__")
#pragma push_macro("USE_ROCM")
#undef __HIPCC__
#undef __HIP__
#undef USE_ROCM
#include <torch/csrc/utils/pybind.h>
#include <torch/types.h>
#pragma pop_macro("USE_ROCM")
#pragma pop_macro("__HIP__")
#pragma pop_macro("__HIPCC__")

namespace at::hip {
struct OptionalHIPGuardMasqueradingAsCUDA {
    explicit OptionalHIPGuardMasqueradingAsCUDA(std::optional<Device>);
};
hipStream_t getCurrentHIPStream();
}  // namespace at::hip

#include "gemm_a8w8_common.cuh"
#include "py_itfs_common.h"

// The body of each instance in the module. tests/support/emulated_aiter/running.py compiles the source, and runs it.
template <class... Arguments>
void run_instance(const char* source, const char* function, const Arguments&... arguments) {
    pybind11::module_::import("tests.support.emulated_aiter.running").attr("run")(source, function, arguments...);
}
