// The host side of one a8w8 instance. CKW_INSTANCE is the list of arguments to a8w8::Gemm.
#include "a8w8.hpp"

namespace a8w8 {
using Instance = Gemm<CKW_INSTANCE>;
}

CKW_EXPORT bool ckw_supports(const int64_t* sizes) { return a8w8::supports<a8w8::Instance>(sizes); }

CKW_EXPORT const char* ckw_launch(void* const* buffers, const int64_t* sizes, void* stream) {
    static std::string message;
    try {
        a8w8::launch<a8w8::Instance>(buffers, sizes, stream);
        return nullptr;
    } catch (const std::exception& error) {
        return (message = error.what()).c_str();
    }
}
