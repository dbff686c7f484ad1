// The kit's HIP headers lack this one. CK includes it and uses nothing from it.
#pragma once
