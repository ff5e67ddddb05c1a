// What librdmacm needs to keep descriptors of its own.
#include <new>

#include "base/descriptor.hpp"

namespace weft {

constinit const DescriptorCalls weft_descriptor_calls{
    .adopt = [](int number) -> Descriptor* {
      Result<Descriptor> adopted = Descriptor::adopt(number);
      if (adopted) return new (std::nothrow) Descriptor(std::move(*adopted));
      errno = adopted.error().value;
      return nullptr;
    },
    .number = [](const Descriptor& descriptor) { return descriptor.number(); },
    .close = [](Descriptor* descriptor) { delete descriptor; }};

}  // namespace weft
