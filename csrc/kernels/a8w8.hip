// The host side of one a8w8 instance. CKW_INSTANCE is the list of arguments to a8w8::Gemm.
#include "a8w8.hpp"

namespace a8w8 {
using Instance = Gemm<CKW_INSTANCE>;
}

CKW_EXPORT bool ckw_supports(const int64_t* sizes) {
    void* const none[6] = {};
    return a8w8::Instance::IsSupportedArgument(a8w8::argument<a8w8::Instance>(none, sizes));
}

CKW_EXPORT const char* ckw_launch(void* const* buffers, const int64_t* sizes, void* stream) {
    static std::string message;
    try {
        const StreamConfig config{static_cast<hipStream_t>(stream)};
        a8w8::Instance::MakeInvoker().Run(a8w8::argument<a8w8::Instance>(buffers, sizes), config);
        return nullptr;
    } catch (const std::exception& error) {
        return (message = error.what()).c_str();
    }
}
