#include "toy.hpp"

CKW_EXPORT bool ckw_supports(const int64_t*) { return true; }

CKW_EXPORT const char* ckw_launch(void* const* buffers, const int64_t*, void*) {
    toy<CKW_INSTANCE><<<1, 128>>>(static_cast<int*>(buffers[0]), static_cast<int*>(buffers[1]));
    return nullptr;
}
