// The host side of one instance that AITER generated, behind the ABI of abi.h.
// CKW_INSTANCE names a file with its source, which also defines `chosen` as its function.
#include <stdexcept>
#include <string>

#include "abi.h"
#include CKW_INSTANCE

long torch::Tensor::dim() const { return 2; }
long torch::Tensor::size(long axis) const { return lengths[axis]; }
const long* torch::Tensor::sizes() const { return lengths; }
void* torch::Tensor::data_ptr() const { return data; }
int torch::size_to_dim_(long, const long* sizes) { return sizes[0]; }
int torch::device_of(const Tensor&) { return 0; }
void torch::check(bool condition, const char* message) {
    if (!condition) throw std::runtime_error(message);
}
at::hip::OptionalHIPGuardMasqueradingAsCUDA::OptionalHIPGuardMasqueradingAsCUDA(int) {}
hipStream_t at::hip::getCurrentHIPStream() { return nullptr; }

CKW_EXPORT bool ckw_supports(const int64_t*) { return true; }  // AITER's code refuses as it launches

// buffers: X, W, X's scales, W's scales, Y, bias. sizes: M, N, K, number of splits of K, whether there is a bias.
CKW_EXPORT const char* ckw_launch(void* const* buffers, const int64_t* sizes, void*) {
    static std::string message;
    const long m = sizes[0], n = sizes[1], k = sizes[2];
    torch::Tensor x{buffers[0], {m, k}}, w{buffers[1], {n, k}}, y{buffers[4], {m, n}};
    torch::Tensor x_scale{buffers[2], {m, 1}}, w_scale{buffers[3], {n, 1}}, bias{buffers[5], {1, n}};
    try {
        chosen(x, w, x_scale, w_scale, y, sizes[4] ? std::optional(bias) : std::nullopt, sizes[3]);
        return nullptr;
    } catch (const std::exception& error) {
        return (message = error.what()).c_str();
    }
}
