#include "tensor_map.h"

#include <cinttypes>

#include "failure.h"

namespace tileir {

// These are the chip's own limits, kept apart from tileir/targets/limits.py so that a mistake there cannot hide itself.
void TensorMap::validate() const {
  const int64_t size = itemsize(), row_bytes = box[0] * size;
  if (size != 1 && size != 2 && size != 4 && size != 8)
    refuse_launch("a tensor map's element is %" PRId64 " bytes, and TMA needs 1, 2, 4 or 8", size);
  if (const int needed = sums == Sums::kF32 ? 4 : 2; adds() && size != needed)
    refuse_launch("a tensor map for sums has elements of %" PRId64 " bytes, and needs %d", size, needed);
  if (base % 16)
    refuse_launch("a tensor map's base is %" PRId64 " bytes past a multiple of 16, and TMA needs 0", base % 16);
  for (int axis = 0; axis < rank; ++axis) {
    if (extents[axis] < 1 || extents[axis] > int64_t{1} << 31)
      refuse_launch("a tensor map's extent on axis %d is %" PRId64 ", and TMA needs 1 to 2**31", axis, extents[axis]);
    if (box[axis] < 1 || box[axis] > 256)
      refuse_launch("a tensor map's box on axis %d is %d, and TMA needs 1 to 256", axis, box[axis]);
    if (axis > 0 && (strides[axis] < 0 || strides[axis] >= int64_t{1} << 40 || strides[axis] % 16))
      refuse_launch("a tensor map's stride on axis %d is %" PRId64
                    " bytes, and TMA needs a multiple of 16 from 0 to below 2**40",
                    axis, strides[axis]);
  }
  if (row_bytes % 16)
    refuse_launch("a tensor map's box row is %" PRId64 " bytes, and TMA needs a multiple of 16", row_bytes);
  if (swizzle != 0 && swizzle != 32 && swizzle != 64 && swizzle != 128)
    refuse_launch("a tensor map's swizzle is %d bytes, and TMA needs 0, 32, 64 or 128", swizzle);
  // The chip also takes a narrower row, but documents no layout for it.
  if (swizzle && row_bytes != swizzle)
    refuse_launch("a tensor map's box row is %" PRId64 " bytes, and its swizzle needs %d", row_bytes, swizzle);
  if (!is_im2col()) return;
  if (rank != 4 || box[2] != 1 || box[3] != 1)
    refuse_launch("an im2col tensor map needs rank 4 and a box of channels and pixels, and its rank is %d", rank);
  for (int side = 0; side < 2; ++side)
    if (extents[side + 1] + walk.upper[side] <= walk.lower[side])
      refuse_launch("an im2col tensor map has no place for its filter on axis %d, and TMA needs one", side + 1);
}

}  // namespace tileir
